"""LaTeX exports hold only what pdfLaTeX can print, whatever the names are."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webapp.presenters.latex import as_latex, escape_latex
from webapp.presenters.tables import Cell, Table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b 5% & #1 {x}", r"a\_b 5\% \& \#1 \{x\}"),
        ("\\ ~ ^", r"\textbackslash{} \textasciitilde{} \^{}"),
        ("β Δ → ↔ ≤", r"$\beta$ $\Delta$ $\to$ $\leftrightarrow$ $\leq$"),
        ("é e\u0301 ß ș", r"\'{e} \'{e} ß \textcommabelow{s}"),
        ("ą «", r"\UseTextAccent{T1}{\k}{a} \UseTextSymbol{T1}{\guillemotleft}"),
        ("--beam\x07 [2]", "-{}-beam {[}2]"),
        ("中😀", r"\unicodechar{中}{4E2D}\unicodechar{😀}{1F600}"),
    ],
)
def test_a_name_is_escaped(text, expected):
    assert escape_latex(text) == expected


@given(st.text())
def test_no_other_character_reaches_latex_unescaped(text):
    rest = re.sub(r"\\unicodechar\{.\}", "", escape_latex(text))
    assert set(rest) <= {*map(chr, range(32, 127)), *"ßæÆœŒøØłŁı–—‘’“”…¡¿"}
    assert not re.search(r"(?<!\\)[%&#_]", rest)


def test_the_macro_for_other_scripts_is_defined_only_where_it_is_used():
    def export(name):
        return as_latex([Table("Scores", ["System"], [[Cell(name)]])])

    assert "unicodechar" not in export("Müller β")
    assert export("Иван").index(r"\providecommand{\unicodechar}") < export("Иван").index("{И}")


def test_a_long_name_and_a_note_are_put_on_further_lines():
    cells = [Cell("Google Translate production [October]"), Cell("1.0", best=True, note="p = 0.1")]
    latex = as_latex([Table("Scores", ["System", "BLEU"], [cells])])
    assert r"Google Translate\\production {[}October]" in latex
    assert r"\textbf{1.0}\\{\scriptsize p = 0.1}" in latex
