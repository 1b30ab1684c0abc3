import pytest

from mtcore.data.leakage import find_sources, source_key


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Hello,  world!", "hello world"),
        ("Straße", "STRASSE"),
        ("Café\u00a0noir", "Cafe\u0301 no\u00adir"),
        ("It’s ５", "it's 5"),
        ("明天 我们去。", "明天我们去"),
    ],
)
def test_the_same_source(a, b):
    assert source_key(a) == source_key(b)


@pytest.mark.parametrize(
    ("a", "b"),
    [("Room 1", "Room 2"), ("?", "..."), ("$5", "€5"), ("कम", "काम"), ("schon", "schön")],
)
def test_different_sources(a, b):
    assert source_key(a) != source_key(b)


def test_test_sources_are_found_in_training_data(store):  # case 22
    train = store((f"Sentence number {n}.", "Satz") for n in range(10_000))
    leaked = [f"sentence  NUMBER {n}" for n in (9999, 0, 8192)]
    test = [*leaked, *(f"Unseen {n}" for n in range(7))]
    assert find_sources(train, iter(test)).tolist() == [0, 8192, 9999]
    assert find_sources(train, []).tolist() == []
