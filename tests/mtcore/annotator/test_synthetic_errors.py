from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcore.annotator.agreement import agreement, flags, marking_everything
from mtcore.annotator.synthetic_errors import KINDS, plant, with_new_numbers
from mtcore.core.segments import Annotation, Span
from mtcore.core.text import split
from tests.support.shorthand import segment

SOURCE = segment("Yesterday Anna paid 250 euros for the old table.")
TEXT = "Gestern zahlte Anna 250 Euro für den alten Tisch."
OTHER = "Morgen besucht Peter seine kranke Tante in Bonn."


def planted(kind, seed=0, text=TEXT):
    found = plant(kind, SOURCE, text, OTHER, Random(seed))
    return found.text[: found.span.start], found.text[found.span.start : found.span.end], found


@pytest.mark.parametrize("seed", range(20))
def test_a_span_covers_what_was_changed_and_nothing_else(seed):
    before, number, found = planted("number", seed)
    assert (before, found.text.replace(number, "250")) == ("Gestern zahlte Anna ", TEXT)
    assert number != "250"
    _, name, found = planted("name", seed)
    assert found.text == TEXT.replace("Anna", name) != TEXT
    _, word, found = planted("negation", seed)
    assert (word, found.text.replace("nicht ", "")) == ("nicht", TEXT)
    before, again, found = planted("repeated", seed)
    assert before.rstrip() + found.text[found.span.end :] == TEXT
    assert before.rstrip().endswith(again.split()[-1])
    assert planted("invented", seed)[1] in OTHER
    assert planted("untranslated", seed)[1] == SOURCE.source


def test_a_negation_that_is_there_is_taken_away():
    _, word, found = planted("negation", text="Anna zahlte nicht viel.")
    assert (word, found.text) == ("zahlte", "Anna zahlte viel.")


TEXTS = st.text(st.sampled_from(list("aB 1٣0,.去😀")), max_size=40)


@given(TEXTS, TEXTS, TEXTS, st.sampled_from(list(KINDS)), st.integers(0, 9))
def test_any_text_gives_a_changed_one_with_a_span_inside_it_or_nothing(a, b, c, kind, seed):
    found = plant(kind, segment(a), b, c, Random(seed))
    assert found is None or (
        found.text != b and 0 <= found.span.start < found.span.end <= len(found.text)
    )


@pytest.mark.parametrize("pair", [(SOURCE.source, TEXT), ("No figure here.", "Keine Zahl hier.")])
def test_new_numbers_are_the_same_on_both_sides(pair):
    sides = with_new_numbers(*pair, Random(1))
    first, second = ([u.value for u in split(text) if u.kind == "number"] for text in sides)
    assert first == second
    assert first not in ([], ["250"])


def test_agreement_by_hand():
    known = np.array([0, 0, 2, 2, 2, 1, 0, 0, 0, 0])
    # Two right, one of the wrong severity, one missed and two invented: 2.5 of 5, and of 4.
    found = agreement(known, np.array([1, 3, 2, 2, 1, 0, 0, 0, 0, 0]))
    assert found == pytest.approx((0.5, 0.625, 5 / 9))
    assert marking_everything(known) == pytest.approx((0.35, 0.875, 0.5))
    assert agreement(known, known * 0) == (0, 0, 0)
    marks = Annotation((Span(0, 2, "minor"),))
    assert [flags(marks, Span(0, end, "major")) for end in (4, 5)] == [True, False]
