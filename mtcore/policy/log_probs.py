"""From logits to the log-probabilities of chosen tokens.

The logits are a pass's largest tensor. Plain autograd makes six more of their size, in fp32; this
makes only their gradient, and works through them in slices that stay in the processor's cache.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


def token_log_probs(
    logits: Tensor, rows: Tensor, ids: Tensor, temperature: float, entropy: bool = False
) -> tuple[Tensor, Tensor]:
    """Of each of `ids` at its one of `rows`; and if wanted that row's entropy, detached."""
    return _TokenLogProbs.apply(logits, rows, ids, temperature, entropy)


class _TokenLogProbs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, rows: Tensor, ids: Tensor, temperature: float, entropy: bool
    ) -> tuple[Tensor, Tensor]:
        shifts, entropies = torch.zeros(2, len(logits), device=logits.device)
        for part, scaled in _slices(logits, temperature):
            log_probs = scaled.log_softmax(-1)
            shifts[part] = scaled.amax(-1) - log_probs.amax(-1)
            if entropy:
                entropies[part] = -log_probs.exp().mul_(log_probs).sum(-1)
        ctx.save_for_backward(logits, rows, ids)
        ctx.temperature, entropies = temperature, entropies[rows]
        ctx.mark_non_differentiable(entropies)
        return logits[rows, ids].float() / temperature - shifts[rows], entropies

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        logits, rows, ids = ctx.saved_tensors
        weights, gradient = incoming[0] / ctx.temperature, torch.empty_like(logits)
        totals = weights.new_zeros(len(logits)).index_add_(0, rows, weights)
        for part, scaled in _slices(logits, ctx.temperature):
            piece = scaled.softmax(-1).mul_(-totals[part, None])
            # Tokens of other slices add zero. Selecting this slice's would wait for the GPU.
            places = (rows - part.start).clamp(0, len(piece) - 1)
            own = places + part.start == rows
            gradient[part] = piece.index_put_((places, ids), weights * own, True)
        return gradient, None, None, None, None


def _slices(logits: Tensor, temperature: float) -> Iterator[tuple[slice, Tensor]]:
    size = max((2**19 if logits.is_cpu else 2**26) // logits.shape[1], 4)
    for start in range(0, len(logits), size):
        part = slice(start, start + size)
        yield part, logits[part].float() if temperature == 1 else logits[part].float() / temperature
