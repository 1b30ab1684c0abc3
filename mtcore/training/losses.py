"""Losses, as functions of log-probabilities. Each gives one value an item; callers reduce."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def dpo_margin(chosen: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """Equation 5 of the DPO-MBR paper, from each side's log-ratio of policy to reference."""
    return beta * (chosen - rejected)


def preference_loss(margin: Tensor) -> Tensor:
    """Equation 4 of the DPO-MBR paper. CPO's margin is the same with no reference model."""
    return -logsigmoid(margin)


def reinforce_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Equations 2 and 4 of the severity-rewards paper, negated to be minimised."""
    return -advantages * log_probs


def clipped_loss(log_ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Equations 3 and 5 of the severity-rewards paper, negated to be minimised."""
    ratio = log_ratio.clamp(max=20).exp()  # a whole sentence's ratio could overflow
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def kl_estimate(log_probs: Tensor, reference: Tensor) -> Tensor:
    """The unbiased estimate of KL(policy, reference) that is never negative, as GRPO uses."""
    difference = (reference - log_probs).clamp(max=20)
    return difference.exp() - difference - 1
