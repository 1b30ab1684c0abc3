"""Ancestral sampling, greedy and beam search. Finished rows leave the batch at once.

Nothing here reads the checkpoint's generation config, whose beams, top-k or forced end token
would silently change what is decoded.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mtcore.policy.network import Network, Prompt, Stepper


class NotANumberError(ArithmeticError):
    """The model's output or its loss is no longer finite."""


@dataclass(frozen=True)
class Vocabulary:
    ends: Tensor  # (vocabulary,) true for a token that ends a translation
    banned: Tensor  # ids that are never written: padding, tags, and ids with no text


def draw(
    network: Network,
    vocabulary: Vocabulary,
    prompts: Sequence[Prompt],
    count: int,
    temperature: float,
    epsilon: float,
    generator: torch.Generator | None,
) -> list[list[list[int]]]:
    """`count` samples for each prompt; at temperature 0, the greedy translation."""
    stepper = Stepper(network, prompts)
    limits = torch.tensor([prompt.limit for prompt in prompts], device=network.device)
    written: list[list[int]] = [[] for _ in range(len(prompts) * count)]
    slots = torch.arange(len(written), device=network.device)
    rows = slots // count  # a prompt's samples share its first pass
    for length in range(1, int(limits.max()) + 1):
        logits = _allowed(stepper.logits, vocabulary)
        if temperature:
            tokens = _sample(logits, len(rows) // len(logits), temperature, epsilon, generator)
        else:
            tokens = logits.argmax(-1)[rows]
        for slot, token in zip(slots.tolist(), tokens.tolist(), strict=True):
            written[slot].append(token)
        going = ~vocabulary.ends[tokens] & (limits[slots // count] > length)
        if not going.any():
            break
        stepper.step(rows[going], tokens[going])
        slots = slots[going]
        rows = torch.arange(len(slots), device=network.device)
    return [written[start : start + count] for start in range(0, len(written), count)]


def _sample(
    logits: Tensor, each: int, temperature: float, epsilon: float, generator: torch.Generator | None
) -> Tensor:
    """By inverse CDF: one random number a draw, where `multinomial` takes one a token."""
    probabilities = logits.div_(temperature).softmax(-1)
    if epsilon:
        floor = probabilities.amax(-1, keepdim=True).clamp(max=epsilon)
        probabilities.masked_fill_(probabilities < floor, 0)
    cumulative = probabilities.cumsum_(-1)
    # In (0, 1], so that the first token to reach it never has probability 0.
    uniform = 1 - torch.rand(len(logits), each, generator=generator, device=logits.device)
    return torch.searchsorted(cumulative, uniform * cumulative[:, -1:]).flatten()


def beam_search(
    network: Network, vocabulary: Vocabulary, prompts: Sequence[Prompt], beams: int
) -> list[list[int]]:
    """The translation with the best log-probability per token.

    A search ends as transformers' does: when no live beam, at its present length, beats the worst
    of `beams` finished ones. One that ended always wins over one that was cut off.
    """
    stepper = Stepper(network, prompts)
    live: dict[int, list[tuple[float, list[int]]]] = {i: [(0.0, [])] for i in range(len(prompts))}
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in prompts]
    while live:
        scores = _allowed(stepper.logits.log_softmax(-1), vocabulary)
        best, best_tokens = (part.tolist() for part in scores.topk(min(2 * beams, scores.shape[1])))
        ends = vocabulary.ends[torch.tensor(best_tokens)].tolist()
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
            stepper.step(*torch.tensor([rows, tokens], device=network.device))
    return [hypotheses[0][1] for hypotheses in finished]


def _allowed(scores: Tensor, vocabulary: Vocabulary) -> Tensor:
    if not scores.amax().isfinite():
        raise NotANumberError("the model's output is no longer a number")
    return scores.index_fill_(1, vocabulary.banned, -torch.inf)
