"""Losses as functions of log-probabilities. Each returns one value per item; the caller reduces.

`methods/dpo_mbr.py` and `methods/ppo.py` cite the two papers whose equations these are.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

_MAX_LOG_RATIO = 20  # the ratio of a whole sentence could otherwise overflow


def preference_margin(chosen: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """The reward margin M = β (chosen - rejected): equation 5 of the DPO-MBR paper.

    For DPO, each side is log π(y|x) - log π_ref(y|x). For CPO, it is log π(y|x). Shapes: (pairs,).
    """
    return beta * (chosen - rejected)


def preference_loss(margin: Tensor) -> Tensor:
    """-log σ(M): equation 4 of the DPO-MBR paper. Shape: (pairs,)."""
    return -logsigmoid(margin)


def reinforce_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """-A log π(y): equations 2 and 4 of the severity paper, negated. Shapes: (tokens,)."""
    return -advantages * log_probs


def ppo_clip_loss(log_ratio: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """-min(u A, clip(u, 1 - ε, 1 + ε) A): equations 3 and 5 of the severity paper, negated.

    `log_ratio` is log u = log π(y) - log π_old(y). Shapes: (tokens,) or (rollouts,).
    """
    ratio = log_ratio.clamp(max=_MAX_LOG_RATIO).exp()
    clipped_ratio = ratio.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratio * advantages, clipped_ratio * advantages)


def kl_estimate(log_probs: Tensor, reference_log_probs: Tensor) -> Tensor:
    """GRPO's estimate of KL(π || π_ref), unbiased and never negative. Shapes: (tokens,)."""
    log_ratio = (reference_log_probs - log_probs).clamp(max=_MAX_LOG_RATIO)
    return log_ratio.exp() - log_ratio - 1
