from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from mtcore.methods.rl import RlSpec
from mtcore.options import essential
from mtcore.training.advantages import discounted_sums, standardize

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class GrpoSpec(RlSpec):
    """Group relative policy optimisation: a source's rollouts are each other's baseline."""

    title = "GRPO"

    method: Literal["grpo"] = "grpo"
    samples: int = essential(4, ge=2, le=256)
    """Rollouts for each source."""
    batch_size: int = Field(4, ge=1, le=4096)
    """Source segments in a step, each with all its rollouts."""
    gamma: float = Field(0.95, ge=0, le=1)
    """The discount on later tokens' rewards, at token level."""
    clip_range: float = Field(0.2, gt=0, lt=1)
    ppo_epochs: int = Field(1, ge=1, le=32)
    """Optimiser steps on each batch."""

    @property
    def group_size(self) -> int:
        return self.samples

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.policy_gradient import clipped_updates
        from mtcore.training.rollouts import Collector

        collector = Collector(trainer, self)
        for _ in trainer.steps():
            batch = collector.collect()
            groups = [
                batch.rewards[i : i + self.samples]
                for i in range(0, len(batch.rewards), self.samples)
            ]
            health = clipped_updates(
                trainer,
                batch,
                [
                    row
                    for group in groups
                    for row in group_advantages(group, self.reward.level, self.gamma)
                ],
                epochs=self.ppo_epochs,
                clip=self.clip_range,
                temperature=self.temperature,
                kl_weight=batch.kl_weight,
            )
            trainer.report(batch.values | health)


def group_advantages(rewards: list[np.ndarray], level: str, gamma: float) -> list[np.ndarray]:
    """Rewards standardised within the group; a token gets its own and those that follow it."""
    if level == "token":
        return [discounted_sums(row, gamma) for row in standardize(rewards)]
    [gains] = standardize([np.array([row.sum() for row in rewards])])
    return [np.full(len(row), gain) for row, gain in zip(rewards, gains, strict=True)]
