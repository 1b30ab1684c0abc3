"""Computes the log-probabilities of given tokens from logits, using little memory.

The logits are the largest tensor of a forward pass. Plain autograd would allocate six more tensors
of their size, in fp32. This allocates only their gradient, and processes them in chunks of rows
that fit in the processor's cache.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_CPU_CHUNK_LOGITS = 2**19
_GPU_CHUNK_LOGITS = 2**26
_MIN_CHUNK_ROWS = 4


def token_log_probs(
    logits: Tensor, rows: Tensor, token_ids: Tensor, temperature: float, with_entropy: bool = False
) -> tuple[Tensor, Tensor]:
    """Computes `log_softmax(logits / temperature)[rows, token_ids]`.

    logits: (rows, vocab_size). rows and token_ids: (tokens,).
    Also returns the detached entropy of each token's row, which is 0 unless `with_entropy`.
    """
    return _TokenLogProbs.apply(logits, rows, token_ids, temperature, with_entropy)


class _TokenLogProbs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        rows: Tensor,
        token_ids: Tensor,
        temperature: float,
        with_entropy: bool,
    ) -> tuple[Tensor, Tensor]:
        logsumexp, row_entropy = torch.zeros(2, len(logits), device=logits.device)
        for chunk, scaled_logits in _scaled_chunks(logits, temperature):
            log_probs = scaled_logits.log_softmax(-1)
            # log_probs = scaled_logits - logsumexp holds for every token, including the best one.
            logsumexp[chunk] = scaled_logits.amax(-1) - log_probs.amax(-1)
            if with_entropy:
                row_entropy[chunk] = -log_probs.exp().mul_(log_probs).sum(-1)
        entropy = row_entropy[rows]
        ctx.save_for_backward(logits, rows, token_ids)
        ctx.temperature = temperature
        ctx.mark_non_differentiable(entropy)
        return logits[rows, token_ids].float() / temperature - logsumexp[rows], entropy

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        """d log p(token) / d logits = (one_hot(token) - softmax) / temperature."""
        logits, rows, token_ids = ctx.saved_tensors
        grad_log_probs, _ = grad_outputs
        token_grads = grad_log_probs / ctx.temperature  # (tokens,)
        grad_logits = torch.empty_like(logits)
        # Several tokens can have the same row.
        row_grads = token_grads.new_zeros(len(logits)).index_add_(0, rows, token_grads)
        for chunk, scaled_logits in _scaled_chunks(logits, ctx.temperature):
            grad_chunk = scaled_logits.softmax(-1).mul_(-row_grads[chunk, None])
            # Add the one-hot term. Tokens of other chunks add zero, because selecting only this
            # chunk's tokens would wait for the GPU.
            chunk_rows = (rows - chunk.start).clamp(0, len(grad_chunk) - 1)
            is_in_chunk = chunk_rows + chunk.start == rows
            grad_logits[chunk] = grad_chunk.index_put_(
                (chunk_rows, token_ids), token_grads * is_in_chunk, accumulate=True
            )
        return grad_logits, None, None, None, None


def _scaled_chunks(logits: Tensor, temperature: float) -> Iterator[tuple[slice, Tensor]]:
    """Yields each chunk's rows, and its logits in fp32 divided by the temperature."""
    max_logits = _CPU_CHUNK_LOGITS if logits.is_cpu else _GPU_CHUNK_LOGITS
    chunk_size = max(max_logits // logits.shape[1], _MIN_CHUNK_ROWS)
    for start in range(0, len(logits), chunk_size):
        chunk = slice(start, start + chunk_size)
        if temperature == 1:
            yield chunk, logits[chunk].float()
        else:
            yield chunk, logits[chunk].float() / temperature
