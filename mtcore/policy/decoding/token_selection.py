"""Chooses next tokens from logits on the device, and copies them to the host.

`cumsum` and `topk` are slow on a whole vocabulary, because they process one entry at a time. So
each function here splits the vocabulary into blocks, finds the right blocks with `sum` or `amax`,
which are vectorised, and then searches only in those blocks.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtcore.core.errors import NotANumberError

_BLOCK_SIZE = 128


def sample_tokens(
    logits: Tensor, rows: Tensor, temperature: float, epsilon: float, random_draws: Tensor
) -> np.ndarray:
    """Samples one token for each entry of `rows`, by inverse transform sampling.

    This needs two random numbers for each sample, whereas `torch.multinomial` needs one for each
    token of the vocabulary.

    logits: (rows, vocab_size), which may be overwritten.
    rows: (samples,), the row of `logits` that each sample is drawn from.
    random_draws: (2, samples, 1), uniform in (0, 1].
    """
    probabilities = logits.float().div_(temperature).softmax(-1)
    if epsilon:
        # Epsilon sampling drops tokens below `epsilon`, but always keeps the most likely token.
        threshold = probabilities.amax(-1, keepdim=True).clamp(max=epsilon)
        probabilities.masked_fill_(probabilities < threshold, 0)
    blocks = _split_into_blocks(probabilities, pad_value=0)  # (rows, blocks, _BLOCK_SIZE)

    # Choose a block, in proportion to its total probability.
    block_cdf = blocks.sum(-1).cumsum(-1)[rows]  # (samples, blocks)
    total_probability = block_cdf[:, -1:]
    block_ids = torch.searchsorted(block_cdf, random_draws[0] * total_probability)[:, 0]
    # With NaN logits the index is out of range, which would crash a GPU before we can report it.
    block_ids = block_ids.clamp_(max=blocks.shape[1] - 1)

    # Choose a token within that block.
    token_cdf = blocks[rows, block_ids].cumsum(-1)  # (samples, _BLOCK_SIZE)
    offsets = torch.searchsorted(token_cdf, random_draws[1] * token_cdf[:, -1:])[:, 0]
    _, token_ids = _copy_to_host(total_probability, (block_ids * _BLOCK_SIZE + offsets)[:, None])
    return token_ids[:, 0]


def top_k(scores: Tensor, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` highest scores in each row of (rows, vocab_size), and their token ids."""
    num_rows, vocab_size = scores.shape
    blocks = _split_into_blocks(scores, pad_value=-torch.inf)  # (rows, blocks, _BLOCK_SIZE)
    # The k best tokens must be in the k blocks that have the highest maxima.
    block_ids = blocks.amax(-1).topk(min(k, blocks.shape[1])).indices  # (rows, k)
    rows = torch.arange(num_rows, device=scores.device)[:, None]
    top_scores, indices = blocks[rows, block_ids].flatten(1).topk(min(k, vocab_size))
    token_ids = block_ids.gather(1, indices // _BLOCK_SIZE) * _BLOCK_SIZE + indices % _BLOCK_SIZE
    return _copy_to_host(top_scores, token_ids.clamp(max=vocab_size - 1))


def _copy_to_host(scores: Tensor, token_ids: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Raises NotANumberError unless the first score of every row is finite."""
    # One copy holds both, because each copy waits for the GPU. fp32 holds ids up to 2**24 exactly.
    host_scores, host_ids = torch.stack([scores.float(), token_ids.float()]).cpu().numpy()
    if not np.isfinite(host_scores[:, 0]).all():
        raise NotANumberError("the model's output is no longer a number")
    return host_scores, host_ids.astype(np.int64)


def _split_into_blocks(scores: Tensor, pad_value: float) -> Tensor:
    if padding := -scores.shape[1] % _BLOCK_SIZE:
        scores = functional.pad(scores, (0, padding), value=pad_value)
    return scores.view(len(scores), -1, _BLOCK_SIZE)
