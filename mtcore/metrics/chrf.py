"""chrF, computed by sacreBLEU, with vectorised versions for MBR."""

from collections.abc import Iterator, Sequence

import numpy as np
from sacrebleu.metrics import CHRF

from mtcore.core.inline_codes import remove_inline_codes
from mtcore.core.segments import Segment
from mtcore.metrics.lexical import LexicalMetric

_MAX_ORDER: int = CHRF.CHAR_ORDER
_CODE_POINT_BITS = 21


class Chrf(LexicalMetric):
    name = "chrf"
    title = "chrF"

    @staticmethod
    def build_scorer(target: str, sentence_level: bool) -> CHRF:
        return CHRF()

    def score_pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """Gives sacreBLEU's scores. One matrix product counts all the matches of one order."""
        ngrams = _CharacterNgrams(texts)
        matches = np.zeros((_MAX_ORDER, len(texts), len(texts)))
        for order, (ngram_ids, text_ids) in enumerate(ngrams.by_order()):
            # Two texts match in min(a, b) copies of an n-gram. With one 0/1 column for each
            # "has this n-gram at least k times", the sum of those minimums is a dot product.
            occurrence = _index_in_run(ngram_ids * len(texts) + text_ids)
            max_counts = np.maximum.reduceat(occurrence, np.flatnonzero(_run_starts(ngram_ids))) + 1
            first_columns = max_counts.cumsum() - max_counts
            indicators = np.zeros((len(texts), max_counts.sum()), np.float32)
            indicators[text_ids, first_columns[ngram_ids] + occurrence] = 1
            matches[order] = indicators @ indicators.T
        return _f_score(matches, ngrams.counts[:, :, None], ngrams.counts[:, None, :])

    def score_aggregated(
        self, segment: Segment, texts: Sequence[str], weights: np.ndarray
    ) -> np.ndarray:
        ngrams = _CharacterNgrams(texts)
        matches = np.zeros((_MAX_ORDER, len(texts)))
        for order, (ngram_ids, text_ids) in enumerate(ngrams.by_order()):
            # Each copy of an n-gram matches at most 1 of the mean count that earlier copies left.
            mean_counts = np.bincount(ngram_ids, weights[text_ids])
            remaining = mean_counts[ngram_ids] - _index_in_run(ngram_ids * len(texts) + text_ids)
            matches[order] = np.bincount(text_ids, remaining.clip(0, 1), len(texts))
        return _f_score(matches, ngrams.counts, (ngrams.counts @ weights)[:, None])


class _CharacterNgrams:
    """The character n-grams of several texts. White space is ignored, as in sacreBLEU."""

    def __init__(self, texts: Sequence[str]) -> None:
        unspaced = ["".join(remove_inline_codes(text).split()) for text in texts]
        self._lengths = np.array([len(text) for text in unspaced])
        self._characters = np.frombuffer("".join(unspaced).encode("utf-32-le"), np.uint32)
        # The number of n-grams in each text: (orders, texts).
        self.counts = np.maximum(self._lengths - np.arange(_MAX_ORDER)[:, None], 0)

    def by_order(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each order: an id from 0 for every n-gram, and the index of the text that has it.

        The two arrays are sorted by n-gram id, and then by text.
        """
        size = len(self._characters)
        text_ids = np.repeat(np.arange(len(self._lengths)), self._lengths)
        distance_to_end = np.cumsum(self._lengths)[text_ids] - np.arange(size)
        starts = np.arange(size)
        ngram_ids = np.zeros(size, np.int64)
        for order in range(_MAX_ORDER):
            fits_in_text = distance_to_end[starts] > order
            starts, ngram_ids = starts[fits_in_text], ngram_ids[fits_in_text]
            if not len(starts):
                return
            # The keys are already sorted by all but the last character, so a stable sort is fast.
            keys = ngram_ids << _CODE_POINT_BITS | self._characters[starts + order]
            sorted_indices = keys.argsort(kind="stable")
            starts = starts[sorted_indices]
            ngram_ids = _run_starts(keys[sorted_indices]).cumsum() - 1
            yield ngram_ids, text_ids[starts]


def _run_starts(values: np.ndarray) -> np.ndarray:
    """True at the start of each run of equal values."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def _index_in_run(values: np.ndarray) -> np.ndarray:
    """Each value's index in its run of equal values: [7, 7, 7, 9] gives [0, 1, 2, 0]."""
    positions = np.arange(len(values))
    return positions - np.maximum.accumulate(positions * _run_starts(values))


def _f_score(
    matches: np.ndarray, hypothesis_counts: np.ndarray, reference_counts: np.ndarray
) -> np.ndarray:
    """The first axis is the n-gram order. An order is left out if either text has no n-gram."""
    precision = (matches / np.where(hypothesis_counts > 0, hypothesis_counts, 1)).sum(0)
    recall = (matches / np.where(reference_counts > 0, reference_counts, 1)).sum(0)
    effective_order = (hypothesis_counts * reference_counts > 0).sum(0)
    beta_squared = CHRF.BETA**2
    denominator = (beta_squared * precision + recall) * effective_order
    return 100 * (1 + beta_squared) * precision * recall / np.where(denominator > 0, denominator, 1)
