"""The clipped policy update that PPO and GRPO share."""

from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from mtcore.policy.policy import TokenScores
from mtcore.training.losses import clipped_loss, kl_estimate
from mtcore.training.rollouts import Rollouts
from mtcore.training.trainer import Trainer


def clipped_updates(
    trainer: Trainer,
    batch: Rollouts,
    advantages: list[np.ndarray],
    *,
    epochs: int,
    clip: float,
    temperature: float,
    whole_sentences: bool = False,
    kl_weight: float = 0,
) -> dict[str, float]:
    """Several steps on one batch. With `whole_sentences`, a rollout has one ratio and advantage."""
    gains = batch.gains(advantages)
    count = sum(map(len, gains))

    def loss(part: list[int], scores: list[list[TokenScores]]) -> dict[str, Tensor]:
        rows = batch.rows(part)
        new = [row.log_probs for group in scores for row in group]
        ratios = [
            log_probs - batch.old[row].log_probs for log_probs, row in zip(new, rows, strict=True)
        ]
        log_ratio = torch.stack([r.sum() for r in ratios]) if whole_sentences else torch.cat(ratios)
        total = clipped_loss(log_ratio, torch.cat([gains[row] for row in rows]), clip).sum()
        if kl_weight:
            reference = torch.cat([batch.reference[row] for row in rows])
            total = total + kl_weight * kl_estimate(torch.cat(new), reference).sum()
        ratio = log_ratio.detach().exp()
        return {
            "loss": total / count,
            "ratio": ratio.sum() / count,
            "clip_fraction": ((ratio - 1).abs() > clip).sum() / count,
        }

    passes = [
        trainer.update(batch.segments, batch.targets, loss, temperature) for _ in range(epochs)
    ]
    return {name: fmean(values[name] for values in passes) for name in passes[0]}
