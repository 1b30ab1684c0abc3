"""Learning from pairs. Each translation is scored once, however many pairs it is in."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtcore.events import Margins
from mtcore.hardware import to_device
from mtcore.policy.policy import Policy, TokenScores
from mtcore.run import Run
from mtcore.stages import Advance
from mtcore.training.losses import dpo_margin, preference_loss
from mtcore.training.pairs import Preferences
from mtcore.training.trainer import Loss, Trainer


def sentence_log_probs(policy: Policy, examples: Sequence[Preferences]) -> list[Tensor]:
    """For each example, the log-probability of each of its candidates."""
    scored = policy.score_frozen([e.segment for e in examples], [e.targets for e in examples])
    return list(map(_totals, scored))


def reference_log_probs(
    run: Run, stage: str, examples: Sequence[Preferences], batch_size: int
) -> list[Tensor]:
    """The policy is still the reference model, so no second copy of it is ever needed.

    They are scored in training's own batches, since in bf16 a batch moves a log-probability.
    """

    def build(part: Sequence[Any], _: int, advance: Advance) -> list[list[float]]:
        found = []
        for start in range(0, len(part), batch_size):
            segments, targets = zip(*part[start : start + batch_size], strict=True)
            totals = list(map(_totals, run.policy.score_frozen(segments, targets)))
            found += [row.tolist() for row in torch.cat(totals).cpu().split(list(map(len, totals)))]
            advance(len(segments))
        return found

    items, inputs = (
        [(e.segment, e.targets) for e in examples],
        ["reference", run.policy_key(), batch_size],
    )
    found = run.stage(
        stage, items, inputs, list[float], build, batch_size * math.ceil(1024 / batch_size)
    )
    return list(map(run.policy.network.tensor, found))


def dpo_update(
    trainer: Trainer, batch: Sequence[tuple[Preferences, Tensor]], beta: float
) -> dict[str, float]:
    """Each example comes with its candidates' log-probabilities under the reference model."""
    examples = [example for example, _ in batch]
    count = sum(len(example.pairs) for example in examples)

    def loss(part: list[int], scores: list[list[TokenScores]]) -> dict[str, Tensor]:
        log_ratios = [_totals(group) - batch[i][1] for i, group in zip(part, scores, strict=True)]
        chosen, rejected = _sides([examples[i] for i in part], log_ratios)
        return _shares(dpo_margin(chosen, rejected, beta), count) | {
            "reward": beta * chosen.sum() / count
        }

    return _update(trainer, examples, loss)


def cpo_update(
    trainer: Trainer, examples: Sequence[Preferences], beta: float, nll_weight: float
) -> dict[str, float]:
    count = sum(len(example.pairs) for example in examples)
    tokens = _chosen_tokens(examples)

    def loss(part: list[int], scores: list[list[TokenScores]]) -> dict[str, Tensor]:
        chosen, rejected = _sides([examples[i] for i in part], list(map(_totals, scores)))
        shares = _shares(dpo_margin(chosen, rejected, beta), count)
        nll = -chosen.sum() / tokens
        return shares | {"loss": shares["loss"] + nll_weight * nll, "nll": nll}

    return _update(trainer, examples, loss)


class HeldOutMargins:
    """Figure 2 of the DPO-MBR paper: margins on pairs that are not trained on."""

    def __init__(self, trainer: Trainer, examples: Sequence[Preferences], beta: float) -> None:
        self._trainer, self._beta = trainer, beta
        self._examples = [example for example in examples if example.pairs]
        self._start = sentence_log_probs(trainer.policy, self._examples)
        self._emit(self._start)

    def report(self) -> None:
        self._emit(sentence_log_probs(self._trainer.policy, self._examples))

    def _emit(self, now: list[Tensor]) -> None:
        if self._examples:
            log_ratios = [after - before for after, before in zip(now, self._start, strict=True)]
            margins = dpo_margin(*_sides(self._examples, log_ratios), self._beta).tolist()
            self._trainer.run.reporter.emit(Margins(step=self._trainer.step, margins=margins))


def _update(trainer: Trainer, examples: Sequence[Preferences], loss: Loss) -> dict[str, float]:
    values = trainer.update([e.segment for e in examples], [e.targets for e in examples], loss)
    return values | {"length": _chosen_tokens(examples) / sum(len(e.pairs) for e in examples)}


def _shares(margins: Tensor, count: int) -> dict[str, Tensor]:
    return {
        "loss": preference_loss(margins).sum() / count,
        "margin": margins.sum() / count,
        "accuracy": (margins > 1e-3).sum() / count,  # above the noise of padding
    }


def _chosen_tokens(examples: Sequence[Preferences]) -> int:
    return sum(len(e.targets[chosen]) for e in examples for chosen, _ in e.pairs)


def _totals(group: list[TokenScores]) -> Tensor:
    return torch.stack([scores.log_probs.sum() for scores in group])


def _sides(examples: Sequence[Preferences], values: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The values of every pair's chosen side, and of its rejected side."""
    starts = accumulate(map(len, values), initial=0)
    pairs = [np.add(example.pairs, start) for example, start in zip(examples, starts, strict=False)]
    both = torch.cat(list(values))[to_device(np.concatenate(pairs), values[0].device)]
    return both[:, 0], both[:, 1]
