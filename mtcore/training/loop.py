"""The training loop that every method drives: `for step in loop.steps(): ...`.

A resumed run starts its method from the top. What the method prepares comes from the cache, and
`steps` passes over the steps that are done, restoring the checkpoint when it reaches it.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mtcore.errors import NotANumberError
from mtcore.events import Checkpoint, Step
from mtcore.group import group
from mtcore.hardware import hardware
from mtcore.spec import Optimization
from mtcore.stages import Stages
from mtcore.training import shards
from mtcore.training.optimizer import build_optimizer

_SHOWN_STEPS = 200  # about how many of a run's steps send samples to be seen


class StopTraining(Exception):
    """Ends training early, for the reason given. The run still succeeds."""


class Watcher(Protocol):
    """Looks at the model between steps, and chooses the one to keep."""

    kept_step: int

    def is_due(self, step: int) -> bool: ...

    def check(self, step: int) -> str | None:
        """The reason to stop, if there is one."""


class Loop:
    def __init__(
        self,
        run: Stages,
        options: Optimization,
        model: nn.Module,
        default_rate: float,
        total_steps: int,
        watch: Watcher,
    ) -> None:
        self.step, self.total_steps = 0, total_steps
        self.random = np.random.default_rng([run.spec.seed, 1])
        self._run, self._options, self._watcher = run, options, watch
        self._weights = {n: w for n, w in model.named_parameters() if w.requires_grad}
        self._optimizer, self._schedule = build_optimizer(
            options, list(self._weights.values()), default_rate, total_steps
        )
        self._kept = run.checkpoints.work / "kept.safetensors"
        # What a checkpoint holds besides the weights. A method adds whatever it changes as it goes.
        self.stateful: dict[str, Any] = {
            "optimizer": self._optimizer,
            "schedule": self._schedule,
            "watch": watch,
        }
        state = run.checkpoints.open()
        # A checkpoint that is still to be restored.
        self._saved: Any = state and torch.load(state, "cpu", weights_only=True, mmap=True)

    def steps(self, count: int | None = None, name: str = "Train") -> Iterator[int]:
        """The next `count` step numbers, or all. Between steps the watch checks, and may stop."""
        count = self.total_steps if count is None else count
        last, checkpoints = self.step + count, self._run.checkpoints
        with self._run.reporter.stage(name, count) as progress:
            if self._saved:
                done = min(self._saved["step"], last) - self.step
                self.step = self._run.trained = self.step + done
                progress.advance(done)
                if self.step == self._saved["step"]:
                    self._restore(self._saved)
            with checkpoints.saving():
                while self.step < last:
                    self.step += 1
                    yield self.step
                    self._schedule.step()
                    progress.advance()
                    if self._watcher.is_due(self.step):
                        self._check()
                    if group.agree(checkpoints.is_due(self._options.checkpoint_seconds)):
                        self._save()

    def descend(self, values: dict[str, float]) -> dict[str, float]:
        """One optimiser step along the gradients that have been gathered for `values["loss"]`."""
        weights, limit = self._weights.values(), self._options.max_grad_norm
        norm = float(shards.whole(nn.utils.clip_grad_norm_(weights, limit)))
        if not math.isfinite(values["loss"] + norm):
            self.report(values)
            raise NotANumberError("the loss is no longer a number")
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._run.trained = self.step
        return {**values, "grad_norm": norm}

    def freeze(self) -> None:
        """Steps from now on do all their work, at a learning rate of 0."""
        self._schedule.base_lrs = [0.0]
        self._optimizer.param_groups[0]["lr"] = 0.0

    def report(self, values: dict[str, float]) -> None:
        rate = self._schedule.get_last_lr()[0]
        self._run.reporter.emit(Step(step=self.step, values={**values, "learning_rate": rate}))

    @property
    def shows_samples(self) -> bool:
        return (self.step - 1) % math.ceil(self.total_steps / _SHOWN_STEPS) == 0

    def finish(self) -> dict[str, Tensor]:
        """Free the optimiser, and give the trained weights that are kept, if any are."""
        self._optimizer.zero_grad()
        self._optimizer.state.clear()
        kept = self._run.trained = self._watcher.kept_step
        if not kept:
            return {}
        group.wait()  # for the first process to have written them
        return self._whole_weights() if kept == self.step else load_file(self._kept)

    def _whole_weights(self) -> dict[str, Tensor]:
        return {name: shards.whole(weight.data) for name, weight in self._weights.items()}

    def _check(self) -> None:
        reason = self._watcher.check(self.step)
        # The last step's weights are in the model already, and nothing comes to spoil them.
        if self._watcher.kept_step == self.step < self.total_steps:
            weights = self._whole_weights()
            if group.is_first:
                self._kept.unlink(missing_ok=True)  # a checkpoint may have a link to it
                save_file(weights, self._kept)
        if reason and self.step < self.total_steps:
            raise StopTraining(reason)

    def _save(self) -> None:
        state = {
            "step": self.step,
            "weights": self._whole_weights(),
            "parts": shards.whole({name: one.state_dict() for name, one in self.stateful.items()}),
            "random": self.random.bit_generator.state,
            "torch": group.gather([torch.get_rng_state(), *_gpu_random_state()]),
        }

        def write(path: Path) -> None:
            with path.open("wb") as file:  # through Python, so that a full disk is named as such
                torch.save(state, file)

        checkpoints = self._run.checkpoints
        if group.is_first:
            folder = checkpoints.save(self.step, write)
            self._run.reporter.emit(Checkpoint(step=self.step, name=folder.name))
        if group.agree(checkpoints.is_stopping):
            raise KeyboardInterrupt

    def _restore(self, state: dict[str, Any]) -> None:
        for name, weight in self._weights.items():
            weight.data.copy_(shards.like(weight, state["weights"][name]))
        optimizer = _by_name(state["parts"]["optimizer"], [*state["weights"]], [*self._weights])
        for name, part in self.stateful.items():
            part.load_state_dict(optimizer if name == "optimizer" else state["parts"][name])
        for owner, moments in self._optimizer.state.items():
            moments.update({name: shards.like(owner, one.clone()) for name, one in moments.items()})
        self.random.bit_generator.state = state["random"]
        on_cpu, *on_gpu = state["torch"][group.rank]
        torch.set_rng_state(on_cpu.clone())
        if on_gpu and hardware().is_gpu:
            torch.get_device_module(hardware().device).set_rng_state(on_gpu[0].clone())
        self._saved = None
        self._run.reporter.muted = False
        self._run.reporter.info(f"Resumed from step {self.step:,}.")


def _gpu_random_state() -> list[Tensor]:
    return [torch.get_device_module(hardware().device).get_rng_state()] if hardware().is_gpu else []


def _by_name(optimizer: dict[str, Any], saved: list[str], wanted: list[str]) -> dict[str, Any]:
    """An optimiser stores its state by position, and a new transformers may reorder the weights."""
    state = {saved[position]: moments for position, moments in optimizer["state"].items()}
    [settings] = optimizer["param_groups"]
    return {
        "state": {position: state[name] for position, name in enumerate(wanted) if name in state},
        "param_groups": [settings | {"params": list(range(len(wanted)))}],
    }
