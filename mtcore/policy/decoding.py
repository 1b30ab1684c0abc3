"""Ancestral sampling, greedy and beam search. Finished rows leave the batch at once.

Nothing here reads the checkpoint's generation config, whose beams, top-k or forced end token
would silently change what is decoded.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtcore.core.errors import NotANumberError
from mtcore.policy.backends.base import Network, Prompt

# Running sums and top-k crawl through a vocabulary one entry at a time. So they first find the
# right block, by sums and maxima that are vectorised, and look only there.
_BLOCK = 128


@dataclass(frozen=True)
class Vocabulary:
    ends: np.ndarray  # (vocabulary,) true for a token that ends a translation
    banned: Tensor  # ids that are never written: padding, tags, and ids with no text


def draw(
    network: Network,
    vocabulary: Vocabulary,
    prompts: Sequence[Prompt],
    counts: Sequence[int],
    temperature: float,
    epsilon: float,
    seeds: Sequence[Sequence[int]],
) -> list[list[int]]:
    """Each prompt's count of samples, end to end; at temperature 0, the greedy translation.

    Each prompt has its own seed, so its samples do not depend on its batch or on its process.
    """
    stepper, size = network.stepper(prompts), len(vocabulary.ends)
    rows = np.repeat(np.arange(len(prompts)), counts)  # each live sample's row
    limits = np.array([prompt.limit for prompt in prompts])[rows]
    live = np.arange(len(rows))
    written: list[list[int]] = [[] for _ in live]
    shapes = [(limits.max(), 2, count, 1) for count in counts]
    chances = (
        np.random.default_rng(s).random(n, np.float32) for s, n in zip(seeds, shapes, strict=True)
    )
    # In (0, 1], so that the first token to reach one never has probability 0.
    uniforms = 1 - np.concatenate(list(chances), 2) if temperature else np.empty(0)
    for length in range(1, limits.max() + 1):
        logits = stepper.logits.index_fill_(1, vocabulary.banned, -torch.inf)
        if temperature:
            uniform = network.tensor(uniforms[length - 1][:, live])
            tokens = _sample(logits, network.tensor(rows), temperature, epsilon, uniform)
        else:
            tokens = _best(logits, 1)[1][rows, 0]
        for sample, token in zip(live.tolist(), tokens.tolist(), strict=True):
            written[sample].append(token)
        going = ~vocabulary.ends[tokens] & (limits[live] > length)
        if not going.any():
            break
        # Samples that are the same so far share a row, and each still draws for itself.
        distinct, rows = np.unique((rows * size + tokens)[going], return_inverse=True)
        live = live[going]
        stepper.step(*np.divmod(distinct, size))
    return written


def _sample(
    logits: Tensor, rows: Tensor, temperature: float, epsilon: float, uniform: Tensor
) -> np.ndarray:
    """By inverse CDF: two random numbers a draw, where `multinomial` takes one a token."""
    probabilities = logits.float().div_(temperature).softmax(-1)
    if epsilon:
        floor = probabilities.amax(-1, keepdim=True).clamp(max=epsilon)
        probabilities.masked_fill_(probabilities < floor, 0)
    blocks = _in_blocks(probabilities, 0)
    totals = blocks.sum(-1).cumsum(-1)[rows]
    # The clamps act only on what is not a number, where an index past the end would crash a GPU.
    block = torch.searchsorted(totals, uniform[0] * totals[:, -1:])[:, 0]
    block = block.clamp_(max=blocks.shape[1] - 1)
    within = blocks[rows, block].cumsum(-1)
    place = torch.searchsorted(within, uniform[1] * within[:, -1:])[:, 0]
    return _read(totals[:, -1:], (block * _BLOCK + place)[:, None])[1][:, 0]


def _best(scores: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest scores, and their tokens."""
    blocks = _in_blocks(scores, -torch.inf)
    chosen = blocks.amax(-1).topk(min(count, blocks.shape[1])).indices
    rows = torch.arange(len(blocks), device=scores.device)[:, None]
    values, places = blocks[rows, chosen].flatten(1).topk(min(count, scores.shape[1]))
    tokens = chosen.gather(1, places // _BLOCK) * _BLOCK + places % _BLOCK
    return _read(values, tokens.clamp(max=scores.shape[1] - 1))


def _read(scores: Tensor, tokens: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Both in one copy, since each copy waits for the GPU. fp32 holds ids up to 16 million."""
    found, ids = torch.stack([scores.float(), tokens.float()]).cpu().numpy()
    if not np.isfinite(found[:, 0]).all():
        raise NotANumberError("the model's output is no longer a number")
    return found, ids.astype(np.int64)


def _in_blocks(rows: Tensor, filler: float) -> Tensor:
    if spare := -rows.shape[1] % _BLOCK:
        rows = functional.pad(rows, (0, spare), value=filler)
    return rows.view(len(rows), -1, _BLOCK)


def beam_search(
    network: Network, vocabulary: Vocabulary, prompts: Sequence[Prompt], beams: int
) -> list[list[int]]:
    """The translation with the best log-probability per token.

    A search ends as transformers' does: when no live beam, at its present length, beats the worst
    of `beams` finished ones. One that ended always wins over one that was cut off.
    """
    stepper = network.stepper(prompts)
    live: dict[int, list[tuple[float, list[int]]]] = {i: [(0.0, [])] for i in range(len(prompts))}
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in prompts]
    while live:
        scores = stepper.logits.float().log_softmax(-1)
        values, ids = _best(scores.index_fill_(1, vocabulary.banned, -torch.inf), 2 * beams)
        best, best_tokens, ends = values.tolist(), ids.tolist(), vocabulary.ends[ids].tolist()
        rows, tokens, first = [], [], 0
        for source, hypotheses in list(live.items()):
            candidates = [
                (total + score, row, token, is_end)
                for row, (total, _) in enumerate(hypotheses, first)
                for score, token, is_end in zip(best[row], best_tokens[row], ends[row], strict=True)
            ]
            candidates.sort(key=lambda candidate: -candidate[0])
            length, done = len(hypotheses[0][1]) + 1, finished[source]
            for total, row, token, is_end in candidates[:beams]:
                if is_end:
                    done.append((total / length, [*hypotheses[row - first][1], token]))
            done.sort(key=lambda hypothesis: -hypothesis[0])
            going = [candidate for candidate in candidates if not candidate[3]][:beams]
            live[source] = [
                (total, [*hypotheses[row - first][1], token]) for total, row, token, _ in going
            ]
            beaten = not going or (
                len(done) >= beams and going[0][0] / length <= done[beams - 1][0]
            )
            if beaten or length >= prompts[source].limit:
                finished[source] = done or live[source]
                del live[source]
            else:
                rows += [candidate[1] for candidate in going]
                tokens += [candidate[2] for candidate in going]
            first += len(hypotheses)
        if live:
            stepper.step(np.array(rows), np.array(tokens))
    return [hypotheses[0][1] for hypotheses in finished]
