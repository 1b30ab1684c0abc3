"""What a lost or broken tag, placeholder or number costs a score that covers a whole sentence."""

from collections.abc import Iterable

import numpy as np

from mtcore.config.base import RunSpec
from mtcore.core.segments import MQM_PENALTY, Segment
from mtcore.processing.integrity import find_damage

_WORST_MQM_SCORE = 25  # so a critical error costs 0.4 of the range, as it does in xCOMET


def damage_penalties(
    spec: RunSpec, segments: Iterable[Segment], texts: Iterable[str]
) -> np.ndarray:
    """The amount to subtract from each text's normalised score."""
    counts = [
        find_damage(segment, text).count if spec.protect_text else 0
        for segment, text in zip(segments, texts, strict=True)
    ]
    return np.minimum(np.array(counts) * MQM_PENALTY["critical"] / _WORST_MQM_SCORE, 1)
