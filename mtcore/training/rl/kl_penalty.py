"""The KL penalty, which keeps the policy close to the reference model."""

from collections.abc import Sequence

import numpy as np

_MAX_ERROR = 0.2
_GAIN = 0.1  # with _MAX_ERROR, the weight changes by at most 2% in a step


def subtract_kl_penalty(
    rewards: Sequence[np.ndarray], kl: Sequence[np.ndarray], weight: float
) -> list[np.ndarray]:
    """r_t - weight * kl_t, where kl_t = log π(y_t) - log π_ref(y_t). Shapes: (tokens,)."""
    return [row - weight * row_kl for row, row_kl in zip(rewards, kl, strict=True)]


class KlController:
    """The weight of the penalty. With a target, it adapts as in Ziegler et al. (2019)."""

    def __init__(self, weight: float, target: float | None) -> None:
        self.weight, self._target = weight, target

    def update(self, kl: float) -> None:
        """Raise the weight if the mean KL per rollout is above the target; lower it if below."""
        if self._target:
            error = float(np.clip(kl / self._target - 1, -_MAX_ERROR, _MAX_ERROR))
            self.weight *= 1 + error * _GAIN

    def state_dict(self) -> dict[str, float]:
        return {"kl_weight": self.weight}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.weight = state["kl_weight"]
