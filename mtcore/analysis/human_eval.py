"""Statistics of human evaluations. A segment counts once, however many raters judged it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel


class RaterScores(NamedTuple):
    """One rater's scores for one segment."""

    segment: int
    rater: str
    scores: list[float]  # one for each system


class AssessmentResult(BaseModel):
    """One system's result in a direct assessment."""

    mean: float
    z: float
    """The mean after each rater's scores are standardised, as raters use the scale differently."""
    by_rater: dict[str, float]
    p_value: float | None
    """Wilcoxon's signed-rank test against the first system, on standardised scores."""


class PreferenceResult(BaseModel):
    """The result of a pairwise comparison. A system wins a segment if more raters chose it."""

    wins: tuple[int, int]
    ties: int
    p_value: float
    """The two-sided sign test, which ignores ties."""


def analyse_assessment(judgements: Sequence[RaterScores]) -> list[AssessmentResult]:
    """The result of each system in a direct assessment."""
    from scipy.stats import wilcoxon

    scores = _score_matrix(judgements)
    raters = [judgement.rater for judgement in judgements]
    rows_by_rater = {rater: np.equal(raters, rater) for rater in sorted(set(raters))}
    z_scores = np.zeros_like(scores)
    for rows in rows_by_rater.values():
        z_scores[rows] = (scores[rows] - scores[rows].mean()) / (scores[rows].std() or 1)
    segment_scores = _mean_by_segment(judgements, scores)
    segment_z_scores = _mean_by_segment(judgements, z_scores)
    results = []
    for system in range(scores.shape[1]):
        # Without rounding, floating-point errors would turn ties into differences.
        differences = (segment_z_scores[:, system] - segment_z_scores[:, 0]).round(9)
        p_value = float(wilcoxon(differences).pvalue) if differences.any() else 1.0
        results.append(
            AssessmentResult(
                mean=segment_scores[:, system].mean(),
                z=segment_z_scores[:, system].mean(),
                by_rater={
                    rater: scores[rows, system].mean() for rater, rows in rows_by_rater.items()
                },
                p_value=p_value if system else None,
            )
        )
    return results


def analyse_preferences(judgements: Sequence[RaterScores]) -> PreferenceResult:
    """The result of a pairwise comparison of two systems."""
    from scipy.stats import binomtest

    first, second = _mean_by_segment(judgements, _score_matrix(judgements)).T
    first_wins = int((first > second).sum())
    second_wins = int((first < second).sum())
    decided = first_wins + second_wins
    p_value = binomtest(first_wins, decided).pvalue if decided else 1.0
    return PreferenceResult(
        wins=(first_wins, second_wins), ties=len(first) - decided, p_value=p_value
    )


def _score_matrix(judgements: Sequence[RaterScores]) -> np.ndarray:
    """The scores, with the shape (judgements, systems)."""
    return np.array([judgement.scores for judgement in judgements], float)


def _mean_by_segment(judgements: Sequence[RaterScores], scores: np.ndarray) -> np.ndarray:
    """Average over each segment's raters: from (judgements, systems) to (segments, systems)."""
    rows_by_segment = defaultdict(list)
    for judgement, row in zip(judgements, scores, strict=True):
        rows_by_segment[judgement.segment].append(row)
    return np.array([np.mean(rows, 0) for rows in rows_by_segment.values()])
