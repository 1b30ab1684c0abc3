"""Finding test sources in training data."""

import pytest

from mtcore.data.leakage import find_sources, source_hashes, source_key


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Hello,  world!", "hello world"),
        ("Straße", "STRASSE"),
        ("Café\u00a0noir", "Cafe\u0301 no\u00adir"),
        ("It’s ５", "it's 5"),
        ("明天 我们去。", "明天我们去"),
    ],
)
def test_case_spacing_punctuation_and_width_do_not_change_the_key(first, second):
    assert source_key(first) == source_key(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [("Room 1", "Room 2"), ("?", "..."), ("$5", "€5"), ("कम", "काम"), ("schon", "schön")],
)
def test_different_sources_have_different_keys(first, second):
    assert source_key(first) != source_key(second)


def test_inline_codes_do_not_change_the_key():
    tagged = '<g id="1">Delete</g> <x id="2"/> from<x id="3"/>the list?'
    assert source_key(tagged) == source_key("Delete from the list?")


def test_the_hashes_that_models_have_stored_keep_their_meaning():
    assert source_hashes(["Große Tür, №５!"]).tolist() == [0xFBA006EA9D0CDD74]


def test_test_sources_are_found_in_training_data(make_corpus):
    train = make_corpus((f"Sentence number {n}.", "Satz") for n in range(10_000))
    leaked = [f"sentence  NUMBER {n}" for n in (9999, 0, 8192)]
    test = [*leaked, *(f"Unseen {n}" for n in range(7))]
    assert find_sources(train, iter(test)).tolist() == [0, 8192, 9999]
    assert find_sources(train, []).tolist() == []
