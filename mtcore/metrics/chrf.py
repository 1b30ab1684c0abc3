from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF

from mtcore.metrics.lexical import LexicalMetric
from mtcore.segments import Segment


class Chrf(LexicalMetric):
    name = "chrf"
    title = "chrF"

    @staticmethod
    def scorer(target: str, sentence: bool) -> Any:
        return CHRF()

    def pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """sacreBLEU's numbers, with all pairs' matches counted in one matrix product an order."""
        packed = ["".join(text.split()) for text in texts]
        lengths = np.array([len(text) for text in packed])
        characters = np.frombuffer("".join(packed).encode("utf-32-le"), np.uint32).astype(np.int64)
        owner = np.repeat(np.arange(len(texts)), lengths)
        left = np.cumsum(lengths)[owner] - np.arange(len(characters))  # to its text's end

        precision, recall, orders = np.zeros((3, len(texts), len(texts)))
        starts, grams = np.arange(len(characters)), np.zeros(len(characters), np.int64)
        for order in range(1, CHRF.CHAR_ORDER + 1):
            fits = left[starts] >= order
            starts, grams = starts[fits], grams[fits]
            if not len(starts):
                break
            _, grams = np.unique(grams << 21 | characters[starts + order - 1], return_inverse=True)
            matches = _clipped_matches(grams, owner[starts], len(texts))
            counts = np.maximum(lengths - order + 1, 0)
            precision += matches / np.maximum(counts, 1)[:, None]
            recall += matches / np.maximum(counts, 1)[None, :]
            orders += np.outer(counts, counts) > 0

        weight = CHRF.BETA**2
        denominator = (weight * precision + recall) * orders
        return 100 * (1 + weight) * precision * recall / np.where(denominator > 0, denominator, 1)


def _clipped_matches(grams: np.ndarray, owner: np.ndarray, texts: int) -> np.ndarray:
    """With a 0/1 column for "has this n-gram at least k times", min(a, b) is a dot product."""
    keys = np.sort(grams * texts + owner)
    occurrence = np.arange(len(keys)) - np.searchsorted(keys, keys)
    _, column = np.unique(keys // texts * len(keys) + occurrence, return_inverse=True)
    holds = np.zeros((texts, column.max() + 1), np.float32)
    holds[keys % texts, column] = 1
    return (holds @ holds.T).astype(np.float64)
