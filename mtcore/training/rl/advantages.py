"""From rewards to advantages. Each array is one rollout, with shape (tokens,)."""

from collections.abc import Sequence

import numpy as np


def discounted_sums(rewards: np.ndarray, discount: float) -> np.ndarray:
    """G_t = r_t + discount * G_(t+1), where G is 0 after the last token."""
    sums = np.zeros(len(rewards))
    running = 0.0
    for index in reversed(range(len(rewards))):
        running = sums[index] = rewards[index] + discount * running
    return sums


def gae(rewards: np.ndarray, values: np.ndarray, gamma: float, gae_lambda: float) -> np.ndarray:
    """Generalised advantage estimation (Schulman et al., 2016).

        δ_t = r_t + γ V_(t+1) - V_t
        A_t = δ_t + γ λ A_(t+1)

    `values` is V_t, the value head's estimate before token t. V is 0 after the last token.
    """
    deltas = rewards + gamma * np.append(values[1:], 0) - values
    return discounted_sums(deltas, gamma * gae_lambda)


def running_mean_baseline(rewards: np.ndarray, first: float) -> np.ndarray:
    """The baseline of the severity paper's equations 2 and 4: the mean of the earlier rewards.

    The equations divide by zero at the first reward, so its baseline is given as `first`.
    """
    return np.append(first, np.cumsum(rewards)[:-1] / np.arange(1, len(rewards)))


def whiten(rows: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Scale to mean 0 and standard deviation 1 over all rows together. Equal values become 0."""
    flat = np.concatenate(rows)
    mean, deviation = flat.mean(), flat.std()
    return [(row - mean) / deviation if deviation > 1e-8 else np.zeros(len(row)) for row in rows]


def add_per_rollout(rows: Sequence[np.ndarray], amounts: np.ndarray) -> list[np.ndarray]:
    """Add each rollout's amount to all its tokens. `amounts` has shape (rollouts,)."""
    return [row + amount for row, amount in zip(rows, amounts, strict=True)]
