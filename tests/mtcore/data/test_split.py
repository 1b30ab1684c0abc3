import random
import string

import pytest

from mtcore.core.errors import InputError
from mtcore.data.split import SplitOptions, split_corpus


def families(count):
    """Sentences with four variants each. The reference is the family's number."""
    rng = random.Random(0)

    def word():
        return "".join(rng.choices(string.ascii_lowercase, k=5))

    rows = []
    for family in range(count):
        text = " ".join(word() for _ in range(16))
        variants = text, text.upper() + "!", f"{text} {rng.random()}", text[:-5] + word()
        rows += [(variant, str(family)) for variant in variants]
    rng.shuffle(rows)
    return rows


@pytest.fixture
def out(tmp_path):
    return {part: tmp_path / part for part in ("train", "dev", "test")}


def test_near_duplicates_stay_on_one_side(store, out):
    rows, shares = families(2500), []
    parts = split_corpus(store(rows), out, SplitOptions(dev=1000, test=2000), shares.append)
    assert {part: len(made) for part, made in parts.items()} == {
        "train": 7000,
        "dev": 1000,
        "test": 2000,
    }
    for made in parts.values():
        held = {segment.reference for segment in made}
        assert [(s.source, s.reference) for s in made] == [row for row in rows if row[1] in held]
    assert shares == pytest.approx(sorted(shares)) and shares[-1] == pytest.approx(1)


def test_the_seed_decides(store, out):
    corpus = store(families(100))
    digests = [split_corpus(corpus, out, SplitOptions(seed=n))["test"].digest for n in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def test_a_stock_phrase_does_not_fill_the_test_set(store, out):
    corpus = store(families(60) + [("Hi", "Hallo")] * 150)
    for seed in range(5):
        parts = split_corpus(corpus, out, SplitOptions(dev=0, test=200, seed=seed))
        assert set(parts) == {"train", "test"}
        assert len(parts["train"].search("Hallo")) == 150


def test_impossible_splits_say_why_and_leave_nothing(store, out):
    corpus = store((f"Order {n} has shipped", "x") for n in range(100))
    with pytest.raises(InputError, match="so alike"):
        split_corpus(corpus, out)
    with pytest.raises(InputError, match="leaves none for training"):
        split_corpus(corpus, out, SplitOptions(dev=50, test=50))

    def cancel(share):
        if share > 0.95:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        split_corpus(store(families(100)), out, progress=cancel)
    assert [path.name for path in corpus.path.parent.iterdir()] == ["corpus.arrow"]
