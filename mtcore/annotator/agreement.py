"""Character-level agreement between predicted and gold error spans, as measured at WMT23."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtcore.core.segments import SEVERITIES, Annotation, Span


class Agreement(NamedTuple):
    precision: float
    recall: float
    f1: float


def character_labels(texts: Sequence[str], annotations: Sequence[Annotation]) -> np.ndarray:
    """A label for each character of the joined texts: 0 if it is correct, or 1 to 3 by severity."""
    labels = np.zeros(sum(map(len, texts)), np.int8)
    offset = 0
    for text, annotation in zip(texts, annotations, strict=True):
        for span in annotation.spans:
            labels[offset + span.start : offset + span.end] = SEVERITIES.index(span.severity) + 1
        offset += len(text)
    return labels


def measure_agreement(gold: np.ndarray, predicted: np.ndarray) -> Agreement:
    """A character that both sides mark counts as 1, or as 0.5 if their severities differ."""
    both_marked = (gold > 0) & (predicted > 0)
    true_positives = (both_marked.sum() + (both_marked & (gold == predicted)).sum()) / 2
    predicted_count, gold_count = np.count_nonzero(predicted), np.count_nonzero(gold)
    return Agreement(
        precision=float(true_positives / max(predicted_count, 1)),
        recall=float(true_positives / max(gold_count, 1)),
        f1=float(2 * true_positives / max(predicted_count + gold_count, 1)),
    )


def mark_all_baseline(gold: np.ndarray) -> Agreement:
    """The agreement from marking every character with the severity that gives the best F1."""
    by_severity = (measure_agreement(gold, np.full_like(gold, label)) for label in (1, 2, 3))
    return max(by_severity, key=lambda agreement: agreement.f1)


def is_flagged(target: Span, prediction: Annotation) -> bool:
    """Whether the prediction marks at least half of the characters of `target`."""
    overlaps = (
        min(span.end, target.end) - max(span.start, target.start) for span in prediction.spans
    )
    return 2 * sum(overlap for overlap in overlaps if overlap > 0) >= target.end - target.start
