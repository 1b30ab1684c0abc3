"""Training a translation model: its data, its guard, and steps made of passes that fit."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from mtcore.errors import NotANumberError
from mtcore.group import group
from mtcore.policy.loading import uses_bf16
from mtcore.policy.network import Targets
from mtcore.policy.policy import TokenScores
from mtcore.run import Run
from mtcore.segments import Segment
from mtcore.spec import TrainingSpec
from mtcore.training import shards
from mtcore.training.data import TrainingData
from mtcore.training.guard import Watch
from mtcore.training.loop import Loop, StopTraining
from mtcore.training.optimizer import learning_rate

T = TypeVar("T")
# From the positions of some of a batch's segments and their scores, to those segments' shares of
# the batch's values. The share of `loss` is what is minimised.
Loss = Callable[[list[int], list[list[TokenScores]]], dict[str, Tensor]]


@dataclass(frozen=True)
class Outcome:
    kept_step: int
    stop_reason: str | None
    verdict: str


class Trainer(Loop):
    def __init__(self, run: Run, spec: TrainingSpec, data: TrainingData) -> None:
        self.run, self.spec, self.data = run, spec, data
        self.policy = run.policy
        self._is_sharded = spec.sharding == "fsdp" and group.size > 1
        rate = learning_rate(spec, self.policy.model)
        self.policy.network.bf16 = uses_bf16(spec, training=True)
        if self._is_sharded:
            from mtcore.policy.sharded import ShardedNetwork

            self.policy.network = ShardedNetwork(self.policy.model, self.policy.network.bf16)
        steps = spec.max_steps or math.ceil(spec.epochs * len(data) / spec.batch_size)
        self._watch = Watch(run, spec, data.held_out, steps)
        super().__init__(run, spec, self.policy.model, rate, steps, self._watch)
        self._least_passes = spec.gradient_accumulation
        self._rehearsed: tuple[Targets | None, list[list[TokenScores]]] = None, []
        self.stateful |= {"data": data, "passes": self}

    def state_dict(self) -> dict[str, int]:
        return {"least": self._least_passes}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._least_passes = state["least"]

    def train(self) -> Outcome:
        """Run the method, and leave the run's policy at the checkpoint that is kept."""
        reason = self.fit()
        kept = self.finish()
        self.release()
        if not kept and not self._is_sharded:
            self.run.restore_base()
        if kept:
            self.run.policy.model.load_state_dict(kept, strict=False)
            self.run.trained = self._watch.kept_step
        if self.data.too_long:
            self.run.reporter.info(
                f"{self.data.too_long:,} training segments were too long, and skipped."
            )
        stopped = (
            f"Training stopped at step {self.step} of {self.total_steps}: {reason}. "
            if reason
            else ""
        )
        return Outcome(self._watch.kept_step, reason, stopped + self._watch.verdict())

    def fit(self) -> str | None:
        """Run the method. Gives the reason, if it stopped early."""
        if not self._saved:
            with self.run.reporter.stage("Check the base model"):
                self._watch.check(0)
        try:
            self.spec.fit(self)
        except (StopTraining, NotANumberError) as stop:
            self.run.reporter.warn(f"Training stopped at step {self.step}: {stop}.")
            return str(stop)
        return None

    def release(self) -> None:
        """Free what only training needs. A sharded model is loaded anew when it is next wanted."""
        self.policy.network.bf16 = uses_bf16(self.spec)
        self._optimizer.zero_grad()
        self._optimizer.state.clear()
        self._rehearsed = None, []
        del self.policy, self._weights, self._optimizer, self._schedule, self.stateful
        if self._is_sharded:
            self.run.restore_base()

    def sources(self, steps: int) -> list[Segment]:
        """As many segments as these steps will use, so that no others need be sampled."""
        return self.data.next(min(steps * self.spec.batch_size, len(self.data)))

    def batches(self, examples: Sequence[T]) -> Iterator[list[T]]:
        """A batch for each step: first as given, and then in a new order each time round."""
        if not examples:
            raise StopTraining("no source gave an example to learn from")
        start, size = self.step, min(self.spec.batch_size, len(examples))
        random = np.random.default_rng([self.spec.seed, 1, start])

        def cycle() -> Iterator[T]:
            yield from examples
            while True:
                yield from (examples[index] for index in random.permutation(len(examples)))

        def from_this_step() -> Iterator[list[T]]:
            stream = islice(cycle(), (self.step - start - 1) * size, None)
            while True:
                yield list(islice(stream, size))

        return from_this_step()

    def rehearse(
        self, segments: Sequence[Segment], targets: Targets, temperature: float
    ) -> list[list[TokenScores]]:
        """The scores, with states, that an update will start from.

        If the batch fits one pass, that update takes this pass over in place of making its own.
        """
        if group.size == 1 and len(self._passes(segments, targets)) == 1:
            with suppress(torch.OutOfMemoryError):
                scores = self.policy.score(segments, targets, temperature, states=True)
                self._rehearsed = targets, scores
                return [[replace(s, log_probs=s.log_probs.detach()) for s in row] for row in scores]
        return self.policy.score_frozen(segments, targets, temperature, states=True)

    def update(
        self, segments: Sequence[Segment], targets: Targets, loss: Loss, temperature: float = 1
    ) -> dict[str, float]:
        """One optimiser step, from as many passes as suit the device."""
        while (totals := self._gradients(segments, targets, loss, temperature)) is None:
            self._optimizer.zero_grad()
            self._least_passes = 2 * math.ceil(len(self._passes(segments, targets)) / group.size)
            self.run.reporter.info(
                f"Memory ran out, so a step now takes {self._least_passes} passes."
            )
        shards.sum_gradients(self._weights.values())
        return self.descend(totals)

    @property
    def at_quarter(self) -> bool:
        return self.step in self._watch.quarters

    def _passes(self, segments: Sequence[Segment], targets: Targets) -> list[list[int]]:
        return self.policy.passes(segments, targets, self._least_passes)

    def _gradients(
        self, segments: Sequence[Segment], targets: Targets, loss: Loss, temperature: float
    ) -> dict[str, float] | None:
        """The batch's values; or None if memory ran out, and smaller passes may fit."""
        (rehearsed, scores), self._rehearsed = self._rehearsed, (None, [])
        parts = (
            [list(range(len(segments)))]
            if rehearsed is targets
            else self._passes(segments, targets)
        )
        own = [(part, 1) for part in group.mine(parts)]
        if self._is_sharded:  # each pass gathers weights from all, so none may sit one out
            own += [(parts[-1], 0)] * (math.ceil(len(parts) / group.size) - len(own))
        found: list[dict[str, float]] | None = []
        try:
            for part, counts in own:
                if rehearsed is not targets:
                    chosen = [segments[i] for i in part], [targets[i] for i in part]
                    scores = self.policy.score(*chosen, temperature)
                shares = loss(part, scores)
                (counts * shares["loss"]).backward()
                numbers = (counts * torch.stack(list(shares.values())).detach()).tolist()
                found = [*(found or ()), dict(zip(shares, numbers, strict=True))]
        except torch.OutOfMemoryError:
            if len(parts) == len(segments) or self._is_sharded:
                raise
            found = None
        totals: dict[str, float] = defaultdict(float)
        for values in group.gather(found):
            if values is None:
                return None
            for name, value in (pair for each in values for pair in each.items()):
                totals[name] += value
        return totals
