"""The trainer that a method's `fit` drives, and `train`, which runs it and keeps the best step."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mtcore.config.training import TrainingSpec
from mtcore.core.errors import NotANumberError, StopTraining
from mtcore.core.segments import Segment
from mtcore.policy.backends.base import Targets
from mtcore.policy.loading import uses_bf16
from mtcore.run.context import RunContext
from mtcore.runtime.distributed import world
from mtcore.training.accumulation import GradientAccumulator, LossFunction
from mtcore.training.data import TrainingData
from mtcore.training.guard import Guard, quarter_steps
from mtcore.training.loop import TrainingLoop
from mtcore.training.optimizer import default_learning_rate
from mtcore.training.sharding import all_reduce_gradients

_STEPS_WITH_SAMPLES = 200  # about how many of a run's steps send samples to the run's page


class Trainer:
    def __init__(self, run: RunContext[TrainingSpec], data: TrainingData) -> None:
        self.run, self.data, self.policy = run, data, run.policy
        spec, policy = run.spec, run.policy
        self._is_sharded = spec.sharding == "fsdp" and world.size > 1
        rate = default_learning_rate(spec, policy.model)
        policy.network.bf16 = uses_bf16(spec, training=True)
        if self._is_sharded:
            from mtcore.policy.backends.fsdp import ShardedNetwork  # importing FSDP is slow

            policy.network = ShardedNetwork(policy.model, policy.network.bf16)
        total_steps = spec.max_steps or math.ceil(spec.epochs * len(data) / spec.batch_size)
        self.guard = Guard(run, data.held_out)
        self.loop = TrainingLoop(run, spec, policy.model, rate, total_steps, self.guard)
        self.accumulator = GradientAccumulator(
            policy, run.reporter, spec.gradient_accumulation, self._is_sharded
        )
        self.loop.register_for_checkpointing("data", data)
        self.loop.register_for_checkpointing("accumulator", self.accumulator)

    @property
    def step(self) -> int:
        """The current step, counted from 1."""
        return self.loop.step

    @property
    def should_show_samples(self) -> bool:
        return (self.step - 1) % math.ceil(self.loop.total_steps / _STEPS_WITH_SAMPLES) == 0

    @property
    def is_at_quarter(self) -> bool:
        """Whether this step ends a quarter of the run."""
        return self.step in quarter_steps(self.loop.total_steps)

    def fit(self, method: Callable[["Trainer"], None]) -> str | None:
        """Run a method's `fit`. Returns the reason, if training stopped early."""
        if not self.loop.is_resuming:
            with self.run.reporter.stage("Check the base model"):
                self.guard.check(0)
        try:
            method(self)
        except (StopTraining, NotANumberError) as reason:
            self.run.reporter.warn(f"Training stopped at step {self.step}: {reason}.")
            return str(reason)
        return None

    def steps(self, count: int | None = None, stage: str = "Train") -> Iterator[int]:
        """The next `count` step numbers, or all of them. See `TrainingLoop.steps`."""
        for step in self.loop.steps(count, stage):
            self.policy.trained_steps = step - 1  # a resumed run has skipped the earlier steps
            yield step
        self.policy.trained_steps = self.step

    def update(
        self,
        segments: Sequence[Segment],
        targets: Targets,
        loss: LossFunction,
        temperature: float = 1,
    ) -> dict[str, float]:
        """One optimiser step on a batch. Returns the loss and the other values to log."""
        stats = self.accumulator.backward(segments, targets, loss, temperature)
        all_reduce_gradients(self.loop.weights.values())
        # From here on, the policy's results must not go in the cache that all runs share.
        self.policy.trained_steps = self.step
        return self.loop.optimizer_step(stats)

    def report(self, stats: dict[str, float]) -> None:
        """Add this step's values to the run's curves."""
        self.loop.report(stats)

    def close(self) -> None:
        """Prepare the policy for inference. A sharded policy cannot be used, so it is unloaded."""
        self.policy.network.bf16 = uses_bf16(self.run.spec)
        self.loop.free_optimizer()
        if self._is_sharded:
            self.run.loader.unload()


@dataclass(frozen=True)
class TrainingOutcome:
    kept_step: int
    stop_reason: str | None
    verdict: str


def train(
    run: RunContext[TrainingSpec], data: TrainingData, method: Callable[[Trainer], None]
) -> TrainingOutcome:
    """Train with a method's `fit`, and leave the run's policy at the step that the guard keeps."""
    trainer = Trainer(run, data)
    stop_reason = trainer.fit(method)
    kept_weights = trainer.loop.finish()
    kept_step = trainer.guard.kept_step
    verdict = trainer.guard.verdict()
    if stop_reason:
        position = f"step {trainer.step} of {trainer.loop.total_steps}"
        verdict = f"Training stopped at {position}: {stop_reason}. {verdict}"
    trainer.close()
    if not kept_step:
        run.loader.use_extension(None)
        run.loader.unload()
    del trainer
    gc.collect()  # free the old model and the reference model before another model is loaded
    if kept_step:
        run.policy.model.load_state_dict(kept_weights, strict=False)
        run.policy.trained_steps = kept_step
    if data.too_long:
        run.reporter.info(
            f"{data.too_long:,} training segments were too long or had no words, and were skipped."
        )
    return TrainingOutcome(kept_step, stop_reason, verdict)
