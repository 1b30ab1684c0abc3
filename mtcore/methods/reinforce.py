"""REINFORCE: equations 2 and 4 of the severity paper. `ppo.py` cites it and explains the steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from mtcore.config.rl import RlSpec
from mtcore.methods.base import TrainingMethod
from mtcore.training.rl.advantages import add_per_rollout, running_mean_baseline
from mtcore.training.rl.kl_penalty import subtract_kl_penalty

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class ReinforceSpec(RlSpec, TrainingMethod):
    """REINFORCE, with the mean of earlier rewards as its baseline."""

    title = "REINFORCE"

    method: Literal["reinforce"] = "reinforce"

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.rl.trainer import RlTrainer
        from mtcore.training.rl.updates import reinforce_update

        rl = RlTrainer(trainer, self)
        for _ in trainer.steps():
            rollouts = rl.sample_rollouts()
            error_spans = rl.reward_function.find_error_spans(rollouts)
            rewards = rl.reward_function.compute(rollouts, error_spans)
            scores = rl.score_rollouts(rollouts)
            penalized = subtract_kl_penalty(rewards.per_token, scores.kl, rl.kl_controller.weight)
            advantages = reinforce_advantages(penalized, self.reward.level)
            advantages = add_per_rollout(advantages, rewards.sentence_bonus)
            stats = reinforce_update(trainer, rollouts, advantages, self.temperature)
            rl.end_step(rollouts, rewards, scores, stats)


def reinforce_advantages(rewards: list[np.ndarray], level: str) -> list[np.ndarray]:
    """Each reward minus the mean of the earlier ones. Shapes: (tokens,) for each rollout.

    At token level these are the rollout's earlier tokens (equation 4). At sentence level they are
    the batch's earlier rollouts (equation 2). The first baseline is the batch's mean.
    """
    if level == "token":
        batch_mean = np.concatenate(rewards).mean()
        return [row - running_mean_baseline(row, batch_mean) for row in rewards]
    totals = np.array([row.sum() for row in rewards])
    advantages = totals - running_mean_baseline(totals, totals.mean())
    return [np.full(len(row), value) for row, value in zip(rewards, advantages, strict=True)]
