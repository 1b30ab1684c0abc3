"""The paired bootstrap, with sacreBLEU's seed and formulas.

The resamples depend only on a test set's size. So each system's scores on them are computed once,
by its own run, and any two systems can be paired later at no cost.
"""

from collections.abc import Callable, Sequence

import numpy as np

ALPHA = 0.05  # a difference counts if p is below this
_RESAMPLES = 1000
_SEED = 12345


def resampled_scores(statistics: np.ndarray, reduce: Callable[[np.ndarray], float]) -> list[float]:
    """`statistics` is (segments, k), and `reduce` turns a sum of its rows into a score."""
    random, size = np.random.default_rng(_SEED), len(statistics)
    draws = (
        np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES)
    )
    return [reduce(counts @ statistics) for counts in draws]


def half_interval(scores: Sequence[float]) -> float:
    """Half the width of the 95% confidence interval."""
    ordered, tail = sorted(scores), len(scores) // 40
    return (ordered[-tail - 1] - ordered[tail]) / 2


def p_value(difference: float, first: Sequence[float], second: Sequence[float]) -> float:
    if not difference:
        return 1.0  # sacreBLEU's strict comparison would call a system unlike itself
    differences = np.abs(np.subtract(first, second))
    return (int((differences - differences.mean() > abs(difference)).sum()) + 1) / (len(first) + 1)
