"""The synthetic errors that are added to clean translations."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcore.annotator.synthetic_errors import ERROR_TYPES, inject_error, randomise_numbers
from mtcore.core.text import tokenize
from tests.support.shorthand import segment

SEGMENT = segment("Yesterday Anna paid 250 euros for the old table.")
TEXT = "Gestern zahlte Anna 250 Euro für den alten Tisch."
UNRELATED_TEXT = "Morgen besucht Peter seine kranke Tante in Bonn."


def corrupt(error_type, seed=0, text=TEXT):
    """The corrupted text in three parts: before the span, inside it, and after it."""
    corrupted, span = inject_error(error_type, SEGMENT, text, UNRELATED_TEXT, Random(seed))
    return corrupted[: span.start], corrupted[span.start : span.end], corrupted[span.end :]


@pytest.mark.parametrize("seed", range(20))
def test_a_span_covers_what_was_changed_and_nothing_else(seed):
    before, number, after = corrupt("number", seed)
    assert (before, before + "250" + after) == ("Gestern zahlte Anna ", TEXT)
    assert number != "250"
    before, name, after = corrupt("name", seed)
    assert before + name + after == TEXT.replace("Anna", name) != TEXT
    before, word, after = corrupt("negation", seed)
    assert (word, (before + word + after).replace("nicht ", "")) == ("nicht", TEXT)
    before, repetition, after = corrupt("repeated", seed)
    assert before.rstrip() + after == TEXT
    assert before.rstrip().endswith(repetition.split()[-1])
    _, invented, _ = corrupt("invented", seed)
    assert invented in UNRELATED_TEXT
    _, untranslated, _ = corrupt("untranslated", seed)
    assert untranslated == SEGMENT.source


def test_an_existing_negation_is_removed_and_the_word_before_it_is_marked():
    assert corrupt("negation", text="Anna zahlte nicht viel.") == ("Anna ", "zahlte", " viel.")


TEXTS = st.text(st.sampled_from(list("aB 1٣0,.去😀")), max_size=40)


@given(TEXTS, TEXTS, TEXTS, st.sampled_from(list(ERROR_TYPES)), st.integers(0, 9))
def test_an_injected_error_always_changes_the_text_and_has_a_span_inside_it(
    source, text, unrelated_text, error_type, seed
):
    corrupted = inject_error(error_type, segment(source), text, unrelated_text, Random(seed))
    if corrupted is not None:
        assert corrupted.text != text
        assert 0 <= corrupted.span.start < corrupted.span.end <= len(corrupted.text)


@pytest.mark.parametrize("pair", [(SEGMENT.source, TEXT), ("No figure here.", "Keine Zahl hier.")])
def test_new_numbers_are_the_same_on_both_sides(pair):
    source_numbers, text_numbers = (
        [token.value for token in tokenize(side) if token.kind == "number"]
        for side in randomise_numbers(*pair, Random(1))
    )
    assert source_numbers == text_numbers
    assert source_numbers not in ([], ["250"])
