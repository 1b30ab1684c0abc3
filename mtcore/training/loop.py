"""The training loop, for translation models and annotators: `for step in loop.steps(): ...`.

On resume, the method runs again from its start and reads its prepared data from the cache. `steps`
skips the finished steps, and restores the checkpoint when it reaches the checkpoint's step.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mtcore.config import upgrades
from mtcore.config.base import Spec
from mtcore.config.training import OptimizerOptions
from mtcore.core.errors import NotANumberError, StopTraining
from mtcore.reporting.events import Checkpoint, Step
from mtcore.run.context import RunContext
from mtcore.runtime.distributed import world
from mtcore.runtime.hardware import hardware
from mtcore.training.optimizer import build_optimizer, build_scheduler
from mtcore.training.sharding import gather_full, load_optimizer_state, shard_like


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


class Validator(Stateful, Protocol):
    """Evaluates the model between steps, and chooses the step whose weights are kept."""

    kept_step: int

    def is_due(self, step: int, total_steps: int) -> bool: ...

    def check(self, step: int) -> str | None:
        """Evaluate the model. Returns the reason to stop training, if there is one."""


class TrainingLoop:
    def __init__(
        self,
        run: RunContext[Spec],
        options: OptimizerOptions,
        model: nn.Module,
        default_rate: float,
        total_steps: int,
        validator: Validator,
    ) -> None:
        self.step = 0
        self.total_steps = total_steps
        self.rng = np.random.default_rng([run.spec.seed, 1])
        self.weights = {
            name: weight for name, weight in model.named_parameters() if weight.requires_grad
        }
        self._run, self._options, self._validator = run, options, validator
        self._optimizer = build_optimizer(options, list(self.weights.values()), default_rate)
        self._scheduler = build_scheduler(options, self._optimizer, total_steps)
        self._best_weights_file = run.checkpoints.work_dir / "kept.safetensors"
        self._registered: dict[str, Stateful] = {"validator": validator}
        self._pending_state = _read_state(run.checkpoints.open())
        # A run that was started by Errata 0.1 keeps the number of steps that it started with.
        self.fixed_total_steps = bool(self._pending_state.get("fixed_total_steps"))

    @property
    def is_resuming(self) -> bool:
        """Whether there is a checkpoint that `steps` has not yet restored."""
        return bool(self._pending_state)

    def register_for_checkpointing(self, name: str, part: Stateful) -> None:
        """Save and restore this object's state with the weights. Call it before `steps`."""
        self._registered[name] = part

    def set_total_steps(self, total_steps: int) -> None:
        """Change the length of the run. The learning-rate schedule follows the new length."""
        if total_steps != self.total_steps:
            self.total_steps = total_steps
            self._scheduler = build_scheduler(
                self._options, self._optimizer, total_steps, self.step
            )

    def set_learning_rate_to_zero(self) -> None:
        """Later steps do all their work, but do not change the weights."""
        self._scheduler.base_lrs = [0.0]
        self._optimizer.param_groups[0]["lr"] = 0.0

    def steps(self, count: int | None = None, stage: str = "Train") -> Iterator[int]:
        """The next `count` step numbers, or all of them. Validation may stop training early."""
        count = self.total_steps if count is None else count
        last_step = self.step + count
        checkpoints = self._run.checkpoints
        with self._run.reporter.stage(stage, count) as progress:
            if self._pending_state:
                skipped = min(self._pending_state["step"], last_step) - self.step
                self.step += skipped
                progress.skip(skipped)
                if self.step == self._pending_state["step"]:
                    self._restore_checkpoint()
            with checkpoints.save_before_stopping():
                while self.step < last_step:
                    self.step += 1
                    yield self.step
                    self._scheduler.step()
                    progress.advance()
                    if self._validator.is_due(self.step, self.total_steps):
                        self._validate()
                    if world.broadcast(checkpoints.is_due(self._options.checkpoint_seconds)):
                        self._save_checkpoint()

    def stop_early(self, reason: str) -> NoReturn:
        """Stop between steps. The last step is validated first, so that it can be kept."""
        if self.step and not self._validator.is_due(self.step, self.total_steps):
            self._validator.check(self.step)
        raise StopTraining(reason)

    def optimizer_step(self, stats: dict[str, float]) -> dict[str, float]:
        """Apply the accumulated gradients of `stats["loss"]`. Returns `stats` with their norm."""
        norm = nn.utils.clip_grad_norm_(self.weights.values(), self._options.max_grad_norm)
        grad_norm = float(gather_full(norm))
        if not math.isfinite(stats["loss"] + grad_norm):
            self.report(stats)
            raise NotANumberError("the loss is no longer a number")
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {**stats, "grad_norm": grad_norm}

    def report(self, stats: dict[str, float]) -> None:
        """Add this step's values to the run's curves."""
        rate = float(self._scheduler.get_last_lr()[0])
        self._run.reporter.emit(Step(step=self.step, values={**stats, "learning_rate": rate}))

    def free_optimizer(self) -> None:
        self._optimizer.zero_grad()
        self._optimizer.state.clear()

    def finish(self) -> dict[str, Tensor]:
        """Free the optimiser. Returns the kept step's trained weights; none if step 0 is kept."""
        self.free_optimizer()
        kept_step = self._validator.kept_step
        if not kept_step:
            return {}
        world.barrier()  # the main process must have finished writing the file
        return (
            self._full_weights() if kept_step == self.step else load_file(self._best_weights_file)
        )

    def _full_weights(self, keep: bool = True) -> dict[str, Tensor]:
        return {name: gather_full(weight.data, keep) for name, weight in self.weights.items()}

    def _validate(self) -> None:
        stop_reason = self._validator.check(self.step)
        if self.step == self.total_steps:  # the model keeps these weights, so no copy is needed
            return
        if self._validator.kept_step == self.step:
            weights = self._full_weights(keep=world.is_main_process)
            if world.is_main_process:
                self._best_weights_file.unlink(missing_ok=True)  # a checkpoint may link to it
                save_file(weights, self._best_weights_file)
        if stop_reason:
            raise StopTraining(stop_reason)

    def _checkpointed_parts(self) -> dict[str, Stateful]:
        return {"optimizer": self._optimizer, "schedule": self._scheduler, **self._registered}

    def _save_checkpoint(self) -> None:
        parts = {name: part.state_dict() for name, part in self._checkpointed_parts().items()}
        state = {
            "version": upgrades.VERSION,
            "step": self.step,
            "fixed_total_steps": self.fixed_total_steps,
            "weights": self._full_weights(keep=world.is_main_process),
            "parts": gather_full(parts, keep=world.is_main_process),
            "random": self.rng.bit_generator.state,
            "torch": world.all_gather([torch.get_rng_state(), *_gpu_rng_state()]),
        }

        def write_state(path: Path) -> None:
            with path.open("wb") as file:  # a Python file reports a full disk as such
                torch.save(state, file)

        checkpoints = self._run.checkpoints
        if world.is_main_process:
            folder = checkpoints.save(self.step, write_state)
            self._run.reporter.emit(Checkpoint(step=self.step, name=folder.name))
        if world.broadcast(checkpoints.stop_requested):
            raise KeyboardInterrupt

    def _restore_checkpoint(self) -> None:
        state, self._pending_state = self._pending_state, {}
        for name, weight in self.weights.items():
            weight.data.copy_(shard_like(weight, state["weights"][name]))
        parts = state["parts"]
        optimizer_state = _reorder_optimizer_state(
            parts["optimizer"], saved_names=[*state["weights"]], current_names=[*self.weights]
        )
        load_optimizer_state(self._optimizer, optimizer_state)
        for name, part in self._checkpointed_parts().items():
            if part is not self._optimizer:
                part.load_state_dict(parts[name])
        self.rng.bit_generator.state = state["random"]
        cpu_rng_state, *gpu_rng_state = state["torch"][world.rank]
        torch.set_rng_state(cpu_rng_state.clone())
        if gpu_rng_state and hardware().is_gpu:
            torch.get_device_module(hardware().device).set_rng_state(gpu_rng_state[0].clone())
        self._run.reporter.muted = False
        self._run.reporter.info(f"Resumed from step {self.step:,}.")


def _read_state(file: Path | None) -> dict[str, Any]:
    if not file:
        return {}
    return upgrades.upgrade_training_state(torch.load(file, "cpu", weights_only=True, mmap=True))


def _gpu_rng_state() -> list[Tensor]:
    return [torch.get_device_module(hardware().device).get_rng_state()] if hardware().is_gpu else []


def _reorder_optimizer_state(
    state: dict[str, Any], saved_names: list[str], current_names: list[str]
) -> dict[str, Any]:
    """An optimiser stores its state by position, and a newer transformers may reorder weights."""
    by_name = {saved_names[position]: moments for position, moments in state["state"].items()}
    [param_group] = state["param_groups"]
    return {
        "state": {i: by_name[name] for i, name in enumerate(current_names) if name in by_name},
        "param_groups": [param_group | {"params": list(range(len(current_names)))}],
    }
