"""Tunes an annotator's decision thresholds on held-out examples.

A threshold is a bias that is added to a label's logit. It is saved in the bias of the model's span
head, so COMET itself predicts the same labels as Errata does.
"""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mtcore.annotator.agreement import character_labels, measure_agreement
from mtcore.annotator.examples import CLEAN, Example
from mtcore.metrics.xcomet_spans import SpanLogits

_CANDIDATE_BIASES = sorted(np.arange(-2, 4.1, 0.25).tolist(), key=abs)  # the smallest wins a tie
# An uncertain model gets its best F1 by marking half of the text, which is not useful. So it may
# mark at most this many times as many characters as the gold annotations do.
_MAX_MARKED_RATIO = 2


class ThresholdScore(NamedTuple):
    excess_marked: int  # the number of characters that are marked beyond the limit
    f1: float


class ThresholdScorer:
    """Scores a bias on fixed examples and logits.

    The F1 is the mean over the categories of example. Otherwise long errors, such as an
    untranslated sentence, would outweigh short ones, such as a number.
    """

    def __init__(self, examples: Sequence[Example], logits: Sequence[SpanLogits]) -> None:
        # The same thresholds must work with a reference and without one, so both are scored.
        pairs = list(zip(examples, logits, strict=True))
        pairs += [
            (example, span_logits.without_reference())
            for example, span_logits in pairs
            if span_logits.used_reference
        ]
        self._texts = [example.text for example, _ in pairs]
        self._logits = [span_logits for _, span_logits in pairs]
        self._gold = character_labels(self._texts, [example.annotation for example, _ in pairs])
        categories = np.repeat(
            [example.category for example, _ in pairs], list(map(len, self._texts))
        )
        self._category_masks = [
            categories == category for category in sorted(set(categories) - {CLEAN})
        ]

    @property
    def has_errors(self) -> bool:
        return bool(self._gold.any())

    def score(self, bias: list[float]) -> ThresholdScore:
        annotations = [span_logits.decode(bias) for span_logits in self._logits]
        predicted = character_labels(self._texts, annotations)
        excess = np.count_nonzero(predicted) - _MAX_MARKED_RATIO * np.count_nonzero(self._gold)
        f1_by_category = [
            measure_agreement(self._gold[mask], predicted[mask]).f1 for mask in self._category_masks
        ]
        return ThresholdScore(max(int(excess), 0), fmean(f1_by_category or [0]))


def tune_bias(rated: ThresholdScorer, synthetic: ThresholdScorer) -> list[float]:
    """The bias of each label. It is 0 for correct, and minor and major share one value."""
    # Raters seldom mark an error as critical, so the synthetic errors also choose that threshold.
    critical = _search([rated, synthetic], lambda bias: [0, 0, 0, bias])
    scorer = rated if rated.has_errors else synthetic
    minor_and_major = _search([scorer], lambda bias: [0, bias, bias, critical])
    return [0.0, minor_and_major, minor_and_major, critical]


def _search(
    scorers: list[ThresholdScorer], to_label_biases: Callable[[float], list[float]]
) -> float:
    """The candidate with the least excess marking and, among those, the highest total F1."""

    def sort_key(bias: float) -> tuple[int, float]:
        scores = [scorer.score(to_label_biases(bias)) for scorer in scorers if scorer.has_errors]
        return -sum(score.excess_marked for score in scores), sum(score.f1 for score in scores)

    return max(_CANDIDATE_BIASES, key=sort_key)
