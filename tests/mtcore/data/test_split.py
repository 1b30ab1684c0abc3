"""Splitting a corpus into train, dev and test."""

import random
import string

import pytest

from mtcore.core.errors import InputError
from mtcore.data.split import SplitOptions, split_corpus


def near_duplicate_rows(group_count):
    """Four variants of each random sentence. A row's reference is the number of its group."""
    rng = random.Random(0)

    def word():
        return "".join(rng.choices(string.ascii_lowercase, k=5))

    rows = []
    for group in range(group_count):
        text = " ".join(word() for _ in range(16))
        variants = text, text.upper() + "!", f"{text} {rng.random()}", text[:-5] + word()
        rows += [(variant, str(group)) for variant in variants]
    rng.shuffle(rows)
    return rows


@pytest.fixture
def out(tmp_path):
    return {part: tmp_path / part for part in ("train", "dev", "test")}


def test_near_duplicates_stay_in_the_same_part(make_corpus, out):
    rows, fractions = near_duplicate_rows(2500), []
    parts = split_corpus(
        make_corpus(rows), out, SplitOptions(dev=1000, test=2000), fractions.append
    )
    assert {part: len(part_corpus) for part, part_corpus in parts.items()} == {
        "train": 7000,
        "dev": 1000,
        "test": 2000,
    }
    for part_corpus in parts.values():
        groups = {segment.reference for segment in part_corpus}
        assert [(segment.source, segment.reference) for segment in part_corpus] == [
            row for row in rows if row[1] in groups
        ]
    assert fractions == pytest.approx(sorted(fractions)) and fractions[-1] == pytest.approx(1)


def test_the_seed_determines_the_split(make_corpus, out):
    corpus = make_corpus(near_duplicate_rows(100))
    digests = [split_corpus(corpus, out, SplitOptions(seed=n))["test"].digest for n in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def test_a_very_frequent_phrase_does_not_fill_the_test_set(make_corpus, out):
    corpus = make_corpus(near_duplicate_rows(60) + [("Hi", "Hallo")] * 150)
    for seed in range(5):
        parts = split_corpus(corpus, out, SplitOptions(dev=0, test=200, seed=seed))
        assert set(parts) == {"train", "test"}
        assert len(parts["train"].search("Hallo")) == 150


def test_a_failed_split_gives_the_cause_and_leaves_no_files(make_corpus, out):
    corpus = make_corpus((f"Order {n} has shipped", "x") for n in range(100))
    with pytest.raises(InputError, match="so alike"):
        split_corpus(corpus, out)
    with pytest.raises(InputError, match="leaves none for training"):
        split_corpus(corpus, out, SplitOptions(dev=50, test=50))

    def cancel(fraction):
        if fraction > 0.95:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        split_corpus(make_corpus(near_duplicate_rows(100)), out, progress=cancel)
    assert [path.name for path in corpus.path.parent.iterdir()] == ["corpus.arrow"]
