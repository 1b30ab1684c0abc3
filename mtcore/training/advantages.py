"""From rewards to advantages. One array is one translation, token by token."""

from collections.abc import Sequence

import numpy as np


def discounted_sums(rewards: np.ndarray, discount: float) -> np.ndarray:
    """At each token, its reward and the discounted rewards after it."""
    sums = np.zeros(len(rewards))
    running = 0.0
    for index in reversed(range(len(rewards))):
        running = sums[index] = rewards[index] + discount * running
    return sums


def gae(rewards: np.ndarray, values: np.ndarray, gamma: float, lam: float) -> np.ndarray:
    """Generalised advantage estimation. Nothing follows the last token."""
    return discounted_sums(rewards + gamma * np.append(values[1:], 0) - values, gamma * lam)


def earlier_means(rewards: np.ndarray, first: float) -> np.ndarray:
    """The baseline of equations 2 and 4: the mean of the rewards before each one.

    The equations divide by zero at the first reward, whose baseline is `first`.
    """
    return np.append(first, np.cumsum(rewards)[:-1] / np.arange(1, len(rewards)))


def standardize(rows: Sequence[np.ndarray]) -> list[np.ndarray]:
    """To mean 0 and deviation 1 over all rows together; all zeros if nothing differs."""
    flat = np.concatenate(rows)
    mean, deviation = flat.mean(), flat.std()
    return [(row - mean) / deviation if deviation > 1e-8 else np.zeros(len(row)) for row in rows]
