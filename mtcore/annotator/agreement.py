"""How well predicted spans agree with known ones, character by character, as at WMT23."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtcore.core.segments import SEVERITIES, Annotation, Span


class Agreement(NamedTuple):
    precision: float
    recall: float
    f1: float


def labels(texts: Sequence[str], annotations: Sequence[Annotation]) -> np.ndarray:
    """For each character of the texts, end to end: 0 if it is right, or 1 to 3 by severity."""
    found, at = np.zeros(sum(map(len, texts)), np.int8), 0
    for text, annotation in zip(texts, annotations, strict=True):
        for span in annotation.spans:
            found[at + span.start : at + span.end] = SEVERITIES.index(span.severity) + 1
        at += len(text)
    return found


def agreement(known: np.ndarray, predicted: np.ndarray) -> Agreement:
    """A character that both mark earns 1, or a half if they differ on its severity."""
    both = (known > 0) & (predicted > 0)
    credit = (both.sum() + (both & (known == predicted)).sum()) / 2
    marked, wrong = np.count_nonzero(predicted), np.count_nonzero(known)
    return Agreement(
        float(credit / max(marked, 1)),
        float(credit / max(wrong, 1)),
        float(2 * credit / max(marked + wrong, 1)),
    )


def marking_everything(known: np.ndarray) -> Agreement:
    """With whichever severity does best."""
    each = (agreement(known, np.full_like(known, label)) for label in (1, 2, 3))
    return max(each, key=lambda found: found.f1)


def flags(annotation: Annotation, place: Span) -> bool:
    """Whether at least half of the place is marked."""
    overlaps = (min(s.end, place.end) - max(s.start, place.start) for s in annotation.spans)
    return 2 * sum(size for size in overlaps if size > 0) >= place.end - place.start
