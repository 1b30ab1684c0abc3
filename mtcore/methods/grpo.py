"""Group relative policy optimisation (Shao et al., 2024). `ppo.py` explains the shared steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from mtcore.config.rl import RlSpec
from mtcore.core.options import essential
from mtcore.methods.base import TrainingMethod
from mtcore.training.rl.advantages import add_per_rollout, discounted_sums, whiten

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class GrpoSpec(RlSpec, TrainingMethod):
    """Group relative policy optimisation. Each rollout is compared with the other rollouts of its
    source, so no value head is needed."""

    title = "GRPO"

    method: Literal["grpo"] = "grpo"
    samples: int = essential(4, ge=2, le=256)
    """The number of rollouts for each source."""
    batch_size: int = Field(4, ge=1, le=4096)
    """The number of source segments in a step, each with all its rollouts."""
    gamma: float = Field(0.95, ge=0, le=1)
    """The discount factor for the rewards of later tokens. It applies at token level."""
    clip_range: float = Field(0.2, gt=0, lt=1)
    """The probability ratio is clipped to 1 plus or minus this."""
    ppo_epochs: int = Field(1, ge=1, le=32)
    """The number of optimiser steps on each batch."""

    @property
    def group_size(self) -> int:
        return self.samples

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.rl.trainer import RlTrainer
        from mtcore.training.rl.updates import clipped_update

        rl = RlTrainer(trainer, self)
        for _ in trainer.steps():
            rollouts = rl.sample_rollouts()
            error_spans = rl.reward_function.find_error_spans(rollouts)
            rewards = rl.reward_function.compute(rollouts, error_spans)
            scores = rl.score_rollouts(rollouts)
            advantages = []
            for start in range(0, len(rewards.per_token), self.samples):
                group = rewards.per_token[start : start + self.samples]
                advantages += group_advantages(group, self.reward.level, self.gamma)
            stats = clipped_update(
                trainer,
                rollouts,
                scores,
                add_per_rollout(advantages, rewards.sentence_bonus),
                epochs=self.ppo_epochs,
                clip_range=self.clip_range,
                temperature=self.temperature,
                kl_weight=rl.kl_controller.weight,
            )
            rl.end_step(rollouts, rewards, scores, stats)


def group_advantages(rewards: list[np.ndarray], level: str, gamma: float) -> list[np.ndarray]:
    """The advantages of one source's rollouts. Shapes: (tokens,) for each rollout.

    The rewards are whitened within the group. At token level, a token's advantage is the discounted
    sum of its own and later rewards. At sentence level, all tokens of a rollout get its total.
    """
    if level == "token":
        return [discounted_sums(row, gamma) for row in whiten(rewards)]
    [totals] = whiten([np.array([row.sum() for row in rewards])])
    return [np.full(len(row), total) for row, total in zip(rewards, totals, strict=True)]
