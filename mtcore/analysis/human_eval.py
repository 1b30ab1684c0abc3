"""What human judgements say. A segment counts once, however many raters have judged it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel


class Judged(NamedTuple):
    segment: int
    rater: str
    scores: list[float]  # one for each system


class Assessed(BaseModel):
    """One system in a direct assessment."""

    mean: float
    z: float
    """The mean once each rater's scores are standardised: raters use the scale differently."""
    by_rater: dict[str, float]
    p_value: float | None
    """Wilcoxon's signed-rank test against the first system, on standardised scores."""


class Preferred(BaseModel):
    """Segments by the system that more of their raters chose."""

    wins: tuple[int, int]
    ties: int
    p_value: float
    """The two-sided sign test, without the ties."""


def assess(judged: Sequence[Judged]) -> list[Assessed]:
    from scipy.stats import wilcoxon

    raw, raters = np.array([one.scores for one in judged], float), [one.rater for one in judged]
    standard, own = (
        np.zeros_like(raw),
        {name: np.equal(raters, name) for name in sorted(set(raters))},
    )
    for rows in own.values():
        standard[rows] = (raw[rows] - raw[rows].mean()) / (raw[rows].std() or 1)
    means, z = _by_segment(judged, raw), _by_segment(judged, standard)
    found = []
    for system in range(raw.shape[1]):
        changes = (z[:, system] - z[:, 0]).round(9)  # or rounding errors would break ties
        p_value = float(wilcoxon(changes).pvalue) if changes.any() else 1.0
        found.append(
            Assessed(
                mean=means[:, system].mean(),
                z=z[:, system].mean(),
                by_rater={name: raw[rows, system].mean() for name, rows in own.items()},
                p_value=p_value if system else None,
            )
        )
    return found


def prefer(judged: Sequence[Judged]) -> Preferred:
    from scipy.stats import binomtest

    first, second = _by_segment(judged, np.array([one.scores for one in judged], float)).T
    wins = int((first > second).sum()), int((first < second).sum())
    p_value = binomtest(wins[0], sum(wins)).pvalue if sum(wins) else 1.0
    return Preferred(wins=wins, ties=len(first) - sum(wins), p_value=p_value)


def _by_segment(judged: Sequence[Judged], scores: np.ndarray) -> np.ndarray:
    rows = defaultdict(list)
    for one, row in zip(judged, scores, strict=True):
        rows[one.segment].append(row)
    return np.array([np.mean(each, 0) for each in rows.values()])
