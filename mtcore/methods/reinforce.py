from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from mtcore.methods.rl import RlSpec
from mtcore.training.advantages import earlier_means

if TYPE_CHECKING:
    from torch import Tensor

    from mtcore.policy.policy import TokenScores
    from mtcore.training.rollouts import Rollouts
    from mtcore.training.trainer import Trainer


class ReinforceSpec(RlSpec):
    """REINFORCE, with the mean of earlier rewards as its baseline."""

    title = "REINFORCE"

    method: Literal["reinforce"] = "reinforce"

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.rollouts import Collector

        collector = Collector(trainer, self)
        for _ in trainer.steps():
            batch = collector.collect()
            advantages = reinforce_advantages(batch.penalized(), self.reward.level)
            trainer.report(batch.values | self._update(trainer, batch, advantages))

    def _update(
        self, trainer: Trainer, batch: Rollouts, advantages: list[np.ndarray]
    ) -> dict[str, float]:
        import torch

        from mtcore.training.losses import reinforce_loss

        gains = batch.gains(advantages)

        def loss(part: list[int], scores: list[list[TokenScores]]) -> dict[str, Tensor]:
            log_probs = torch.cat([group[0].log_probs for group in scores])
            terms = reinforce_loss(log_probs, torch.cat([gains[row] for row in part]))
            return {"loss": terms.sum() / batch.tokens}

        return trainer.update(batch.segments, batch.targets, loss, self.temperature)


def reinforce_advantages(rewards: list[np.ndarray], level: str) -> list[np.ndarray]:
    """Equation 4 by token, or 2 by sentence. The first baseline is the batch's mean."""
    if level == "token":
        mean = np.concatenate(rewards).mean()
        return [row - earlier_means(row, mean) for row in rewards]
    totals = np.array([row.sum() for row in rewards])
    gains = totals - earlier_means(totals, totals.mean())
    return [np.full(len(row), gain) for row, gain in zip(rewards, gains, strict=True)]
