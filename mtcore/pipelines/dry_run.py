"""A dry run tries every stage of a run on a few sentences, so that errors appear early.

It is the same run with a smaller spec: it translates, scores, takes one training step and saves. It
has its own folder and cache, and does not change the model or the random number generators.
"""

import gc
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from mtcore.config.launch import Launch
from mtcore.core.options import Options
from mtcore.core.segments import Segment
from mtcore.methods.base import TrainingMethod
from mtcore.policy.saving import save_policy
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.checkpoints import Checkpoints
from mtcore.run.context import RunContext
from mtcore.run.evaluation import TestSet
from mtcore.run.translation import translate_and_score
from mtcore.runtime.cache import Cache
from mtcore.runtime.distributed import world
from mtcore.runtime.hardware import hardware
from mtcore.training.data import TrainingData
from mtcore.training.supervised import sft_update
from mtcore.training.trainer import Trainer

DRY_RUN_STAGE = "Dry run"
_SEGMENT_COUNT = 2
_MAX_SAMPLES = 4
_SOURCE_LENGTH = 30  # characters: long enough for samples to differ, and still quick


def dry_run(
    run: RunContext[Any], tests: Sequence[TestSet], data: TrainingData | None = None
) -> None:
    if run.checkpoints.resume_from:  # the first attempt passed its dry run
        return
    with run.reporter.stage(DRY_RUN_STAGE), _small_run(run) as small_run:
        for test in tests:
            small_test = TestSet(test.name, test.label, _short_segments(test.segments))
            translate_and_score(small_run, small_test, "base")
        if data:
            _train_and_save(small_run, data.subset(_short_segments))
    if data and run.spec.sharding == "fsdp" and world.size > 1:
        # Only the main process has loaded the model again, to save it. All processes must now
        # load it from the same seed, so that LoRA is initialised as it is on one device.
        run.loader.unload()
        torch.manual_seed(run.spec.seed)
    gc.collect()  # the dry run's reference model must not stay on the GPU beside the real one


def _train_and_save(run: RunContext[TrainingMethod], data: TrainingData) -> None:
    trainer = Trainer(run, data)
    trainer.loop.set_learning_rate_to_zero()
    trainer.fit(run.spec.fit)
    if not trainer.step:  # so few sources may give no preference pair
        [segment] = data.next(1)
        sft_update(trainer, [(segment, run.policy.family.target_ids(segment.source))])
    trainer.policy.trained_steps = 0  # at a learning rate of 0, it is still the base model
    trainer.close()
    del trainer
    if world.is_main_process:
        save_policy(run.policy, run.loader.files, run.spec, run.folder.model)


@contextmanager
def _small_run(run: RunContext[Any]) -> Iterator[RunContext[Any]]:
    """A run that shares this run's model and metrics."""
    spec = _with_few_samples(run.spec)
    if isinstance(spec, TrainingMethod):
        limits = {"max_steps": 1, "batch_size": _SEGMENT_COUNT, "checkpoint_seconds": 1e9}
        spec = spec.model_copy(update=limits)
    root, device = run.folder.root / "dry-run", hardware().device
    try:
        with torch.random.fork_rng([device] if hardware().is_gpu else [], device_type=device.type):
            yield replace(
                run,
                spec=spec,
                folder=RunFolder(root),
                cache=Cache(root / "cache"),
                reporter=Reporter(lambda _: None),
                checkpoints=Checkpoints(root, Launch(spec, run.pins)),
            )
        world.barrier()
    finally:
        if world.is_main_process:
            shutil.rmtree(root, ignore_errors=True)


def _with_few_samples(options: Any) -> Any:
    """A copy with every `samples` option limited, in nested options too."""
    changes = {
        name: _with_few_samples(value) for name, value in options if isinstance(value, Options)
    }
    if hasattr(options, "samples"):
        changes["samples"] = min(options.samples, _MAX_SAMPLES)
    if hasattr(options, "stride"):
        changes["stride"] = None  # the spec's stride may give no pair from so few samples
    return options.model_copy(update=changes)


def _short_segments(segments: Sequence[Segment]) -> list[Segment]:
    closest = sorted(segments[:100], key=lambda segment: abs(len(segment.source) - _SOURCE_LENGTH))
    return closest[:_SEGMENT_COUNT]
