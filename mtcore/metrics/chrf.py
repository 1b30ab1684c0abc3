from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF

from mtcore.core.segments import Segment
from mtcore.metrics.lexical import LexicalMetric

_ORDERS: int = CHRF.CHAR_ORDER


class Chrf(LexicalMetric):
    name = "chrf"
    title = "chrF"

    @staticmethod
    def scorer(target: str, sentence: bool) -> Any:
        return CHRF()

    def score_pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """sacreBLEU's numbers, with all pairs' matches counted in one matrix product an order."""
        grams = _Grams(texts)
        matches = np.zeros((_ORDERS, len(texts), len(texts)))
        for order, (gram, owner) in enumerate(grams.by_order()):
            # With a 0/1 column for "has this n-gram at least k times", min(a, b) is a dot product.
            occurrence = _occurrences(gram * len(texts) + owner)
            needed = np.maximum.reduceat(occurrence, np.flatnonzero(_changes(gram))) + 1
            holds = np.zeros((len(texts), needed.sum()), np.float32)
            holds[owner, (needed.cumsum() - needed)[gram] + occurrence] = 1
            matches[order] = holds @ holds.T
        return _f_score(matches, grams.counts[:, :, None], grams.counts[:, None, :])

    def score_aggregated(
        self, segment: Segment, texts: Sequence[str], shares: np.ndarray
    ) -> np.ndarray:
        grams = _Grams(texts)
        matches = np.zeros((_ORDERS, len(texts)))
        for order, (gram, owner) in enumerate(grams.by_order()):
            left = np.bincount(gram, shares[owner])[gram] - _occurrences(gram * len(texts) + owner)
            matches[order] = np.bincount(owner, left.clip(0, 1), len(texts))
        return _f_score(matches, grams.counts, (grams.counts @ shares)[:, None])


class _Grams:
    """The character n-grams of some texts."""

    def __init__(self, texts: Sequence[str]) -> None:
        packed = ["".join(text.split()) for text in texts]
        self._lengths = np.array([len(text) for text in packed])
        self._characters = np.frombuffer("".join(packed).encode("utf-32-le"), np.uint32)
        self.counts = np.maximum(self._lengths - np.arange(_ORDERS)[:, None], 0)  # (orders, texts)

    def by_order(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each n-gram as a number from 0, and the text that it is in; sorted by both."""
        size = len(self._characters)
        owner = np.repeat(np.arange(len(self._lengths)), self._lengths)
        left = np.cumsum(self._lengths)[owner] - np.arange(size)  # to its text's end
        starts, gram = np.arange(size), np.zeros(size, np.int64)
        for order in range(_ORDERS):
            fits = left[starts] > order
            starts, gram = starts[fits], gram[fits]
            if not len(starts):
                return
            # Already sorted by all but the last character, so a stable sort has little to do.
            keys = gram << 21 | self._characters[starts + order]
            by_key = keys.argsort(kind="stable")
            starts, gram = starts[by_key], _changes(keys[by_key]).cumsum() - 1
            yield gram, owner[starts]


def _changes(values: np.ndarray) -> np.ndarray:
    """True at the start of each run of equal values."""
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def _occurrences(values: np.ndarray) -> np.ndarray:
    """0, 1, 2… through each run of equal values."""
    places = np.arange(len(values))
    return places - np.maximum.accumulate(places * _changes(values))


def _f_score(matches: np.ndarray, written: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The first axis is the order. One of which either side has no n-gram does not count."""
    precision, recall = ((matches / np.where(n > 0, n, 1)).sum(0) for n in (written, wanted))
    weight = CHRF.BETA**2
    denominator = (weight * precision + recall) * (written * wanted > 0).sum(0)
    return 100 * (1 + weight) * precision * recall / np.where(denominator > 0, denominator, 1)
