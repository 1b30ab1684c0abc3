"""The policy-gradient updates. `advantages` has one array per rollout, with shape (tokens,)."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from mtcore.runtime.hardware import to_device
from mtcore.training.accumulation import Scores
from mtcore.training.losses import kl_estimate, ppo_clip_loss, reinforce_loss
from mtcore.training.rl.rollouts import Rollouts
from mtcore.training.rl.trainer import RolloutScores
from mtcore.training.trainer import Trainer


def reinforce_update(
    trainer: Trainer, rollouts: Rollouts, advantages: Sequence[np.ndarray], temperature: float
) -> dict[str, float]:
    """One optimiser step on the mean REINFORCE loss per token."""
    on_device = _to_tensors(advantages, trainer.policy.network.device)
    token_count = sum(map(len, advantages))

    def loss(indices: list[int], scores: Scores) -> dict[str, Tensor]:
        log_probs = torch.cat([rollout.log_probs for group in scores for rollout in group])
        batch_advantages = torch.cat([on_device[row] for row in rollouts.flat_indices(indices)])
        return {"loss": reinforce_loss(log_probs, batch_advantages).sum() / token_count}

    return trainer.update(rollouts.segments, rollouts.targets, loss, temperature)


def clipped_update(
    trainer: Trainer,
    rollouts: Rollouts,
    rollout_scores: RolloutScores,
    advantages: Sequence[np.ndarray],
    *,
    epochs: int,
    clip_range: float,
    temperature: float,
    ratio_per_sentence: bool = False,
    kl_weight: float = 0,
) -> dict[str, float]:
    """`epochs` optimiser steps on PPO's clipped loss. Returns the mean of their values.

    With `ratio_per_sentence`, each rollout has one ratio and one advantage. `kl_weight` adds the
    KL divergence to the loss, as GRPO does; PPO subtracts it from the rewards instead.
    """
    on_device = _to_tensors(advantages, trainer.policy.network.device)
    count = sum(map(len, advantages))

    def loss(indices: list[int], scores: Scores) -> dict[str, Tensor]:
        rows = rollouts.flat_indices(indices)
        log_probs = [rollout.log_probs for group in scores for rollout in group]
        log_ratios = [
            new - rollout_scores.old_log_probs[row]
            for new, row in zip(log_probs, rows, strict=True)
        ]
        if ratio_per_sentence:
            log_ratio = torch.stack([row.sum() for row in log_ratios])  # (rollouts,)
        else:
            log_ratio = torch.cat(log_ratios)  # (tokens,)
        batch_advantages = torch.cat([on_device[row] for row in rows])
        total = ppo_clip_loss(log_ratio, batch_advantages, clip_range).sum()
        if kl_weight:
            reference = torch.cat([rollout_scores.reference_log_probs[row] for row in rows])
            total = total + kl_weight * kl_estimate(torch.cat(log_probs), reference).sum()
        ratio = log_ratio.detach().exp()
        return {
            "loss": total / count,
            "ratio": ratio.sum() / count,
            "clip_fraction": ((ratio - 1).abs() > clip_range).sum() / count,
        }

    by_epoch = [
        trainer.update(rollouts.segments, rollouts.targets, loss, temperature)
        for _ in range(epochs)
    ]
    return {name: fmean(stats[name] for stats in by_epoch) for name in by_epoch[0]}


def _to_tensors(rows: Sequence[np.ndarray], device: torch.device) -> Sequence[Tensor]:
    """Copies all rows to the device at once."""
    return to_device(np.concatenate(rows), device, torch.float32).split(list(map(len, rows)))
