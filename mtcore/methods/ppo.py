"""PPO with token-level rewards from error spans: the severity paper's wRL.

Miguel Moura Ramos et al. (2024), "Fine-Grained Reward Optimization for Machine Translation using
Error Severity Mappings", https://arxiv.org/abs/2411.05986. Equation numbers refer to that preprint.
`fit` is the whole algorithm, in order. With a sentence-level reward, it is the paper's sRL.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from mtcore.config.rl import RlSpec
from mtcore.methods.base import TrainingMethod
from mtcore.training.rl.advantages import add_per_rollout, gae, whiten
from mtcore.training.rl.kl_penalty import subtract_kl_penalty

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class PpoSpec(RlSpec, TrainingMethod):
    """Proximal policy optimisation, with a value head. With token rewards it is the paper's wRL."""

    title = "PPO"

    method: Literal["ppo"] = "ppo"
    gamma: float = Field(0.99, ge=0, le=1)
    """The discount factor for the rewards of later tokens."""
    gae_lambda: float | None = Field(None, ge=0, le=1)
    """A lower value relies more on the value head. Default: 0.7 at token level, and 0.95 at
    sentence level."""
    clip_range: float = Field(0.2, gt=0, lt=1)
    """The probability ratio is clipped to 1 plus or minus this."""
    ppo_epochs: int = Field(1, ge=1, le=32)
    """The number of optimiser steps on each batch. Clipping has no effect in the first step."""
    ratio: Literal["token", "sentence"] = "token"
    """`token` clips the probability ratio of each token, as TRL does at both reward levels.
    `sentence` clips the ratio of the whole translation, as the paper's equation 3 does."""
    value_learning_rate: float = Field(3e-3, gt=0, le=1)
    """The learning rate of the value head."""

    @property
    def effective_gae_lambda(self) -> float:
        if self.gae_lambda is not None:
            return self.gae_lambda
        # A sentence reward is on the end token, and needs a high λ to reach the first tokens.
        return 0.7 if self.reward.level == "token" else 0.95

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.rl.trainer import RlTrainer
        from mtcore.training.rl.updates import clipped_update
        from mtcore.training.rl.value_head import ValueHead

        rl = RlTrainer(trainer, self)
        hidden_size = trainer.policy.model.get_output_embeddings().in_features
        value_head = ValueHead(hidden_size, trainer.policy.network.device, self.value_learning_rate)
        trainer.loop.register_for_checkpointing("critic", value_head)

        # Each list below has one item per rollout. T is that rollout's number of tokens.
        for _ in trainer.steps():
            # 1. Sample a translation ŷ ~ p_θ(y|x) for each source x in the batch.
            rollouts = rl.sample_rollouts()

            # 2. Mark the errors in each translation: spans of characters, each with a severity.
            error_spans = rl.reward_function.find_error_spans(rollouts)

            # 3. Give each token the reward R(ŷ_t) that the severity map has for its worst error,
            #    and normalise the rewards over the batch. Shapes: (T,).
            rewards = rl.reward_function.compute(rollouts, error_spans)

            # 4. Compute log p_old and log p_ref, and subtract the KL penalty:
            #    r_t = R(ŷ_t) - kl_weight (log p_old(ŷ_t) - log p_ref(ŷ_t)). Shapes: (T,).
            scores = rl.score_rollouts(rollouts)
            penalized = subtract_kl_penalty(rewards.per_token, scores.kl, rl.kl_controller.weight)
            hidden_states = scores.hidden_states  # (T, hidden size)
            if self.ratio == "sentence":  # the whole translation is one action, so T becomes 1
                penalized = [row.sum(keepdims=True) for row in penalized]
                hidden_states = [row[:1] for row in hidden_states]

            # 5. Estimate the advantages Â_t with GAE, from the value head's V_t. Shapes: (T,).
            values = value_head.predict(hidden_states)
            advantages = [
                gae(row, row_values, self.gamma, self.effective_gae_lambda)
                for row, row_values in zip(penalized, values, strict=True)
            ]
            returns = [row + row_values for row, row_values in zip(advantages, values, strict=True)]

            # 6. Maximise the mean of min(u_t Â_t, clip(u_t, 1 - ε, 1 + ε) Â_t), where
            #    u_t = p_θ(ŷ_t) / p_old(ŷ_t). This is equation 5; with T = 1 it is equation 3.
            stats = clipped_update(
                trainer,
                rollouts,
                scores,
                add_per_rollout(whiten(advantages), rewards.sentence_bonus),
                epochs=self.ppo_epochs,
                clip_range=self.clip_range,
                temperature=self.temperature,
                ratio_per_sentence=self.ratio == "sentence",
            )

            # 7. Train the value head towards the returns Â_t + V_t.
            value_losses = [value_head.fit(hidden_states, returns) for _ in range(self.ppo_epochs)]

            # With one epoch the policy loss is always 0, so `loss` includes the value loss.
            stats |= {
                "loss": stats["loss"] + value_losses[0],
                "policy_loss": stats["loss"],
                "value_loss": value_losses[0],
                "explained_variance": _explained_variance(advantages, returns),
            }
            rl.end_step(rollouts, rewards, scores, stats)


def _explained_variance(advantages: list[np.ndarray], returns: list[np.ndarray]) -> float:
    """The share of the returns' variance that the value head predicted."""
    return float(1 - np.concatenate(advantages).var() / max(np.concatenate(returns).var(), 1e-8))
