"""Ancestral sampling, and greedy search as its special case at temperature 0."""

from collections.abc import Sequence

import numpy as np
import torch

from mtcore.policy.backends.base import Network, Prompt
from mtcore.policy.decoding.token_selection import sample_tokens, top_k
from mtcore.policy.decoding.vocabulary import Vocabulary


def sample(
    network: Network,
    vocabulary: Vocabulary,
    prompts: Sequence[Prompt],
    num_samples: Sequence[int],
    temperature: float,
    epsilon: float,
    seeds: Sequence[Sequence[int]],
) -> list[list[int]]:
    """The token ids of `num_samples[i]` samples for each prompt i, in one flat list.

    Each prompt has its own seed, so its samples do not depend on its batch or on its process.
    Samples of one prompt that have the same tokens so far share one row of the decoder.
    """
    decoder = network.start_decoding(prompts)
    vocab_size = vocabulary.size
    # For each unfinished sample: its row in the decoder, and its index in `output_ids`.
    rows = np.repeat(np.arange(len(prompts)), num_samples)
    unfinished = np.arange(len(rows))
    output_ids: list[list[int]] = [[] for _ in rows]
    max_lengths = np.array([prompt.max_new_tokens for prompt in prompts])[rows]
    max_steps = max_lengths.max()
    random_draws = _random_draws(seeds, num_samples, max_steps) if temperature else np.empty(0)

    for length in range(1, max_steps + 1):
        # Choose the next token of each unfinished sample. Samples that share a row have the same
        # distribution, but each uses its own random numbers.
        logits = decoder.logits.index_fill_(1, vocabulary.suppressed_ids, -torch.inf)
        if temperature:
            draws = network.tensor(random_draws[length - 1][:, unfinished])
            next_tokens = sample_tokens(logits, network.tensor(rows), temperature, epsilon, draws)
        else:
            _, best_tokens = top_k(logits, 1)
            next_tokens = best_tokens[rows, 0]
        for index, token in zip(unfinished.tolist(), next_tokens.tolist(), strict=True):
            output_ids[index].append(token)

        # Drop the samples that have ended or reached their length limit.
        continues = ~vocabulary.is_end[next_tokens] & (max_lengths[unfinished] > length)
        if not continues.any():
            break
        unfinished = unfinished[continues]

        # Each distinct (row, token) pair, encoded as one integer, becomes a row of the next step.
        pairs, rows = np.unique((rows * vocab_size + next_tokens)[continues], return_inverse=True)
        parent_rows, input_ids = np.divmod(pairs, vocab_size)
        decoder.step(parent_rows, input_ids)
    return output_ids


def _random_draws(
    seeds: Sequence[Sequence[int]], num_samples: Sequence[int], max_steps: int
) -> np.ndarray:
    """Two uniform random numbers for each step of each sample: (max_steps, 2, samples, 1)."""
    draws = [
        np.random.default_rng(seed).random((max_steps, 2, count, 1), np.float32)
        for seed, count in zip(seeds, num_samples, strict=True)
    ]
    # The range is (0, 1], because a draw of 0 could select a token whose probability is 0.
    return 1 - np.concatenate(draws, axis=2)
