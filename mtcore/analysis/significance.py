"""Paired bootstrap resampling, with sacreBLEU's seed and formulas.

The resamples depend only on the size of the test set. So each run computes its systems' scores on
them once, and any two systems can be compared later without more scoring.
"""

from collections.abc import Callable, Sequence

import numpy as np

ALPHA = 0.05  # a difference is significant if its p-value is below this
_RESAMPLE_COUNT = 1000
_SEED = 12345


def resampled_scores(statistics: np.ndarray, reduce: Callable[[np.ndarray], float]) -> list[float]:
    """`statistics` has one row for each segment, and `reduce` turns a sum of rows into a score."""
    rng = np.random.default_rng(_SEED)
    size = len(statistics)
    resamples = (rng.integers(size, size=size) for _ in range(_RESAMPLE_COUNT))
    return [reduce(np.bincount(rows, minlength=size) @ statistics) for rows in resamples]


def half_interval(scores: Sequence[float]) -> float:
    """Half the width of the 95% confidence interval of resampled scores."""
    ordered = sorted(scores)
    tail = len(scores) // 40  # 2.5% at each end
    return (ordered[-tail - 1] - ordered[tail]) / 2


def p_value(difference: float, first: Sequence[float], second: Sequence[float]) -> float:
    """The p-value of the `difference` between two systems, given the resampled scores of each."""
    if not difference:
        return 1.0  # sacreBLEU's formula would find that a system differs from itself
    differences = np.abs(np.subtract(first, second))
    more_extreme = int((differences - differences.mean() > abs(difference)).sum())
    return (more_extreme + 1) / (len(first) + 1)
