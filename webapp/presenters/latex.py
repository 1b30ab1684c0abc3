"""Exports tables as LaTeX that pdfLaTeX, XeLaTeX and LuaLaTeX compile with only booktabs."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

from webapp.presenters.tables import Cell, Table

# Longer texts, in characters, are broken into lines, so that a table fits its page.
_CELL_WIDTH = 24
_HEADING_WIDTH = 14

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATH_COMMANDS = {
    **dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True)),
    "±": "pm",
    "×": "times",
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
    "→": "to",
    "←": "gets",
    "↔": "leftrightarrow",
    "↑": "uparrow",
    "↓": "downarrow",
    "⇒": "Rightarrow",
    "⇄": "rightleftharpoons",
}
# LaTeX's default font encoding lacks these characters.
_T1_COMMANDS = {
    '"': "textquotedbl",
    "«": "guillemotleft",
    "»": "guillemotright",
    "‹": "guilsinglleft",
    "›": "guilsinglright",
    "„": "quotedblbase",
    "‚": "quotesinglbase",
    **dict(zip("ðÐþÞđĐŋŊ", ["dh", "DH", "th", "TH", "dj", "DJ", "ng", "NG"], strict=True)),
}
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${character}$" for character in "<>|"},
    **{character: f"{{{character}}}" for character in "[*"},  # else `\\` reads them as options
    **{character: f"$\\{name}$" for character, name in _MATH_COMMANDS.items()},
    **{character: f"\\UseTextSymbol{{T1}}{{\\{name}}}" for character, name in _T1_COMMANDS.items()},
    **{character: character for character in "ßæÆœŒøØłŁı–—‘’“”…¡¿"},
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "`": r"\`{}",
    "~": r"\textasciitilde{}",
    "†": r"$^\dagger$",
    "−": "$-$",
}
_ACCENTS = {
    "\u0300": "\\`",
    "\u0301": "\\'",
    "\u0302": "\\^",
    "\u0303": "\\~",
    "\u0304": "\\=",
    "\u0306": "\\u",
    "\u0307": "\\.",
    "\u0308": '\\"',
    "\u030a": "\\r",
    "\u030b": "\\H",
    "\u030c": "\\v",
    "\u0323": "\\d",
    "\u0326": "\\textcommabelow",
    "\u0327": "\\c",
    "\u0328": "\\UseTextAccent{T1}{\\k}",
}
_PREAMBLE = r"""% Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit the page.
\ifdefined\resizebox
  \providecommand{\fittable}[1]{%
    \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\else
  \providecommand{\fittable}[1]{#1}
\fi"""
# pdfLaTeX stops at a character that no loaded package defines, so this prints its code instead.
_UNICODE_MACRO = r"""% pdfLaTeX shows a character that it lacks by its code, as in [U+4E2D].
% To print it, use XeLaTeX or LuaLaTeX with a font that has it.
\providecommand{\unicodechar}[2]{%
  \ifdefined\Umathcode#1\else\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi}"""


def as_latex(tables: Iterable[Table]) -> str:
    body = "\n\n".join(map(_format_table, tables))
    macros = [_UNICODE_MACRO] if r"\unicodechar{" in body else []
    return "\n\n".join([_PREAMBLE, *macros, body]) + "\n"


def escape_latex(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return re.sub("-(?=-)", "-{}", "".join(map(_escape_character, text)))  # `--` would be a dash


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if unicodedata.category(character) == "Cc":
        return ""
    if character.isascii():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    if decomposed[0].isascii() and (accent := _ACCENTS.get(decomposed[1:])):
        return f"{accent}{{{decomposed[0]}}}"
    return f"\\unicodechar{{{character}}}{{{ord(character):04X}}}"


def _escaped_lines(text: str, width: int) -> list[str]:
    return list(map(escape_latex, textwrap.wrap(text, width)))


def _stack(lines: list[str], position: str) -> str:
    """A cell with several lines. `position` is `t` or `b`: the line that is level with its row."""
    if len(lines) < 2:
        return "".join(lines)
    body = r"\\".join(lines)
    return f"\\begin{{tabular}}[{position}]{{@{{}}l@{{}}}}{body}\\end{{tabular}}"


def _format_cell(cell: Cell) -> str:
    lines = _escaped_lines(cell.text, _CELL_WIDTH)
    if cell.best:
        lines = [f"\\textbf{{{line}}}" for line in lines]
    notes = [f"{{\\scriptsize {line}}}" for line in _escaped_lines(cell.note, _CELL_WIDTH)]
    return _stack(lines + notes, "t")


def _format_table(table: Table) -> str:
    header = [_stack(_escaped_lines(title, _HEADING_WIDTH), "b") for title in table.header]
    header_line, *row_lines = (
        " & ".join(cells) + r" \\"
        for cells in [header, *(map(_format_cell, row) for row in table.rows)]
    )
    caption = escape_latex(" ".join([f"{table.caption}.", *table.notes]))
    lines = [
        r"\begin{table}",
        r"\centering",
        f"\\fittable{{\\begin{{tabular}}{{{'l' * len(header)}}}",
        r"\toprule",
        header_line,
        r"\midrule",
        *row_lines,
        r"\bottomrule",
        r"\end{tabular}}",
        f"\\caption{{{caption}}}",
        r"\end{table}",
    ]
    return "\n".join(lines)
