"""The training loop that every method drives: `for step in trainer.steps(): ...`.

A resumed run calls its method's `fit` from the top. What `fit` prepares comes from the cache, and
`steps` passes over the steps that are done, restoring the checkpoint when it reaches it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from safetensors.torch import load_file, save_file
from torch import Tensor

from mtcore.events import Checkpoint, Step
from mtcore.hardware import hardware
from mtcore.policy.decoding import NotANumberError
from mtcore.policy.loading import uses_bf16
from mtcore.policy.network import Targets
from mtcore.policy.policy import TokenScores
from mtcore.run import Run
from mtcore.segments import Segment
from mtcore.spec import TrainingSpec
from mtcore.training.data import TrainingData
from mtcore.training.guard import Watch
from mtcore.training.optimizer import build_optimizer

T = TypeVar("T")
# From the positions of some of a batch's segments and their scores, to those segments' shares of
# the batch's values. The share of `loss` is what is minimised.
Loss = Callable[[list[int], list[list[TokenScores]]], dict[str, Tensor]]

_SHOWN_STEPS = 200  # about how many of a run's steps send samples to be seen


class StopTraining(Exception):
    """Ends training early, for the reason given. The run still succeeds."""


@dataclass(frozen=True)
class Outcome:
    kept_step: int
    stop_reason: str | None
    verdict: str


class Trainer:
    def __init__(self, run: Run, spec: TrainingSpec, data: TrainingData) -> None:
        self.run, self.spec, self.data = run, spec, data
        self.policy = run.policy
        self.total_steps = spec.max_steps or math.ceil(spec.epochs * len(data) / spec.batch_size)
        self.step = 0
        self.random = np.random.default_rng([spec.seed, 1])
        self._accelerator = Accelerator(cpu=hardware().device.type == "cpu")
        self._optimizer, self._schedule = build_optimizer(spec, self.policy.model, self.total_steps)
        self._weights = {n: w for n, w in self.policy.model.named_parameters() if w.requires_grad}
        self._least_passes = spec.gradient_accumulation
        self._rehearsed: tuple[Targets | None, list[list[TokenScores]]] = None, []
        self._watch = Watch(run, spec, data.held_out, self.total_steps)
        self._kept = run.checkpoints.work / "kept.safetensors"
        self._saved: dict[str, Any] | None = None  # a checkpoint that is still to be restored
        # What a checkpoint holds besides the weights. A method adds whatever it changes as it goes.
        self.stateful: dict[str, Any] = {
            "optimizer": self._optimizer,
            "schedule": self._schedule,
            "data": data,
            "watch": self._watch,
        }

    def train(self) -> Outcome:
        """Run the method, and leave the run's policy at the checkpoint that is kept."""
        reason = None
        self.policy.network.bf16 = uses_bf16(self.spec, training=True)
        if state := self.run.checkpoints.open():
            self._saved = torch.load(state, "cpu", weights_only=True)
        else:
            with self.run.reporter.stage("Check the base model"):
                self._watch.check(0)
        try:
            self.spec.fit(self)
        except (StopTraining, NotANumberError) as stop:
            reason = str(stop)
            self.run.reporter.warn(f"Training stopped at step {self.step}: {reason}.")
        self.policy.network.bf16 = uses_bf16(self.spec)
        self._optimizer.zero_grad()
        self._optimizer.state.clear()
        if not self._watch.kept_step:
            del self.policy, self._weights, self._optimizer, self._schedule, self.stateful
            self.run.restore_base()
        elif self._watch.kept_step != self.step:
            self.policy.model.load_state_dict(load_file(self._kept), strict=False)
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

    def steps(self, count: int | None = None, name: str = "Train") -> Iterator[int]:
        """The next `count` step numbers, or all. Between steps the guard checks, and may stop."""
        count = self.total_steps if count is None else count
        last, checkpoints = self.step + count, self.run.checkpoints
        with self.run.reporter.stage(name, count) as progress:
            if self._saved:
                done = min(self._saved["step"], last) - self.step
                self.step = self.run.trained = self.step + done
                progress.advance(done)
                if self.step == self._saved["step"]:
                    self._restore(self._saved)
            with checkpoints.saving():
                while self.step < last:
                    self.step += 1
                    yield self.step
                    self._schedule.step()
                    progress.advance()
                    if self._watch.is_due(self.step):
                        self._check()
                    if checkpoints.is_due(self.spec.checkpoint_seconds):
                        self._save()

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
        if len(self._passes(segments, targets)) == 1:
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
            self._least_passes = 2 * len(self._passes(segments, targets))
            self.run.reporter.info(
                f"Memory ran out, so a step now takes {self._least_passes} passes."
            )
        norm = float(
            self._accelerator.clip_grad_norm_(self._weights.values(), self.spec.max_grad_norm)
        )
        if not math.isfinite(totals["loss"] + norm):
            self.report(totals)
            raise NotANumberError("the loss is no longer a number")
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.run.trained = self.step
        return {**totals, "grad_norm": norm}

    def report(self, values: dict[str, float]) -> None:
        rate = self._schedule.get_last_lr()[0]
        self.run.reporter.emit(Step(step=self.step, values={**values, "learning_rate": rate}))

    @property
    def shows_samples(self) -> bool:
        return (self.step - 1) % math.ceil(self.total_steps / _SHOWN_STEPS) == 0

    @property
    def at_quarter(self) -> bool:
        return self.step in self._watch.quarters

    def _passes(self, segments: Sequence[Segment], targets: Targets) -> list[list[int]]:
        most = math.ceil(len(segments) / self._least_passes)
        return [
            similar[start : start + most]
            for similar in self.policy.passes(segments, targets)
            for start in range(0, len(similar), most)
        ]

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
        totals: dict[str, float] = defaultdict(float)
        try:
            for part in parts:
                if rehearsed is not targets:
                    chosen = [segments[i] for i in part], [targets[i] for i in part]
                    scores = self.policy.score(*chosen, temperature)
                shares = loss(part, scores)
                self._accelerator.backward(shares["loss"])
                for name, share in shares.items():
                    totals[name] += share.item()
        except torch.OutOfMemoryError:
            if len(parts) == len(segments):
                raise
            return None
        return totals

    def _check(self) -> None:
        reason = self._watch.check(self.step)
        # The last step's weights are in the policy already, and nothing comes to spoil them.
        if self._watch.kept_step == self.step < self.total_steps:
            self._kept.unlink(missing_ok=True)  # a checkpoint may have a link to it
            save_file({name: weight.data for name, weight in self._weights.items()}, self._kept)
        if reason and self.step < self.total_steps:
            raise StopTraining(reason)

    def _save(self) -> None:
        state = {
            "step": self.step,
            "weights": {name: weight.data for name, weight in self._weights.items()},
            "parts": {name: part.state_dict() for name, part in self.stateful.items()},
            "random": self.random.bit_generator.state,
            "torch": [torch.get_rng_state(), *torch.cuda.get_rng_state_all()],
            "least_passes": self._least_passes,
        }

        def write(path: Path) -> None:
            with path.open("wb") as file:  # through Python, so that a full disk is named as such
                torch.save(state, file)

        folder = self.run.checkpoints.save(self.step, write)
        self.run.reporter.emit(Checkpoint(step=self.step, name=folder.name))
        if self.run.checkpoints.is_stopping:
            raise KeyboardInterrupt

    def _restore(self, state: dict[str, Any]) -> None:
        self.policy.model.load_state_dict(state["weights"], strict=False)
        for name, part in self.stateful.items():
            part.load_state_dict(state["parts"][name])
        self.random.bit_generator.state = state["random"]
        torch.set_rng_state(state["torch"][0])
        torch.cuda.set_rng_state_all(state["torch"][1 : 1 + torch.cuda.device_count()])
        self._least_passes, self._saved = state["least_passes"], None
        self.run.reporter.muted = False
        self.run.reporter.info(f"Resumed from step {self.step:,}.")
