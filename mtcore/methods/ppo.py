from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from mtcore.methods.rl import RlSpec
from mtcore.training.advantages import gae, standardize

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class PpoSpec(RlSpec):
    """Proximal policy optimisation, with a value head. With token rewards, the paper's wRL."""

    title = "PPO"

    method: Literal["ppo"] = "ppo"
    gamma: float = Field(0.99, ge=0, le=1)
    """The discount on later tokens' rewards."""
    gae_lambda: float | None = Field(None, ge=0, le=1)
    """Lower trusts the value head more. By default 0.7 at token level, else 0.95."""
    clip_range: float = Field(0.2, gt=0, lt=1)
    ppo_epochs: int = Field(1, ge=1, le=32)
    """Optimiser steps on each batch. The clip acts from the second."""
    ratio: Literal["token", "sentence"] = "token"
    """Clip each token's ratio, as TRL does at either level, or the sentence's, as in equation 3."""
    value_learning_rate: float = Field(3e-3, gt=0, le=1)

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.policy_gradient import clipped_updates
        from mtcore.training.rollouts import Collector
        from mtcore.training.value_head import ValueHead

        collector = Collector(trainer, self)
        width = trainer.policy.model.get_output_embeddings().in_features
        critic = ValueHead(width, trainer.policy.network.device, self.value_learning_rate)
        trainer.stateful["critic"] = critic
        lam = self.gae_lambda
        if lam is None:  # a sentence's reward must travel back to its first token
            lam = 0.7 if self.reward.level == "token" else 0.95
        for _ in trainer.steps():
            batch = collector.collect()
            rewards = batch.penalized()
            states = [old.hidden for old in batch.old if old.hidden is not None]
            if self.ratio == "sentence":  # the whole translation is one action
                rewards = [row.sum(keepdims=True) for row in rewards]
                states = [row[:1] for row in states]
            values = critic.predict(states)
            advantages = [gae(*row, self.gamma, lam) for row in zip(rewards, values, strict=True)]
            returns = [a + v for a, v in zip(advantages, values, strict=True)]

            health = clipped_updates(
                trainer,
                batch,
                standardize(advantages),
                epochs=self.ppo_epochs,
                clip=self.clip_range,
                temperature=self.temperature,
                whole_sentences=self.ratio == "sentence",
            )
            value_losses = [critic.fit(states, returns) for _ in range(self.ppo_epochs)]
            explained = 1 - np.concatenate(advantages).var() / max(
                np.concatenate(returns).var(), 1e-8
            )
            # On one pass over standardised advantages, the policy's loss alone is always 0.
            health |= {"policy_loss": health["loss"], "loss": health["loss"] + value_losses[0]}
            health |= {"value_loss": value_losses[0], "explained_variance": explained}
            trainer.report(batch.values | health)
