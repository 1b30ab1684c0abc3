"""A run's whole route, tried once on a few sentences, so that what will fail does so at once.

The trial is the run itself with a smaller spec: it translates, scores, takes one training step and
saves. It has its own folder and cache, and leaves the model and the random numbers as they were.
"""

import gc
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from mtcore.evaluation import TestSet
from mtcore.group import group
from mtcore.hardware import hardware
from mtcore.methods.sft import sft_update
from mtcore.options import Options
from mtcore.policy.saving import save_policy
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.run import Run
from mtcore.segments import Segment
from mtcore.spec import TrainingSpec
from mtcore.store import Store
from mtcore.training.data import TrainingData
from mtcore.training.trainer import Trainer
from mtcore.translation import translate_and_score

TRIAL_STAGE = "Try the whole route"
_SEGMENTS = 2
_SAMPLES = 4
_LENGTH = 30  # characters; enough for samples to differ, and still quick


def try_route(run: Run, tests: Sequence[TestSet], data: TrainingData | None = None) -> None:
    if run.checkpoints.start:  # it has been through all this before
        return
    with run.reporter.stage(TRIAL_STAGE), _small_run(run) as small:
        for test in tests:
            translate_and_score(small, TestSet(test.name, test.label, _few(test.segments)), "base")
        if data and isinstance(small.spec, TrainingSpec):
            _train_and_save(small, small.spec, data.subset(_few))
    if getattr(run.spec, "sharding", None) == "fsdp" and group.size > 1:
        run.restore_base()  # the trial has sharded it
        torch.manual_seed(run.spec.seed)  # so that LoRA starts as it does on one device
    gc.collect()  # the trial's reference model must not stay on the GPU beside the real one


def _train_and_save(run: Run, spec: TrainingSpec, data: TrainingData) -> None:
    trainer = Trainer(run, spec, data)
    trainer.freeze()
    trainer.fit()
    if not run.trained:  # so few sources may give no pair to learn from
        [segment], trainer.step = data.next(1), 1
        sft_update(trainer, [(segment, tuple(run.policy.family.target_ids(segment.source)))])
    trainer.release()
    if group.is_first:
        save_policy(run.policy, run.model_files, spec, run.folder.model)


@contextmanager
def _small_run(run: Run) -> Iterator[Run]:
    limits = {"max_steps": 1, "batch_size": _SEGMENTS, "checkpoint_seconds": 1e9}
    spec = _with_few_samples(run.spec)
    if isinstance(spec, TrainingSpec):
        spec = spec.model_copy(update=limits)
    root = run.folder.root / "trial"
    small = Run(spec, run.pins, RunFolder(root), Store(root / "cache"), Reporter(lambda _: None))
    small.policy, small.model_files, small.metric = run.policy, run.model_files, run.metric  # type: ignore[method-assign]
    device = hardware().device
    try:
        with torch.random.fork_rng([device] if hardware().is_gpu else [], device_type=device.type):
            yield small
        group.wait()
    finally:
        if group.is_first:
            shutil.rmtree(root, ignore_errors=True)


def _with_few_samples(options: Any) -> Any:
    changes = {name: _with_few_samples(one) for name, one in options if isinstance(one, Options)}
    if hasattr(options, "samples"):
        changes["samples"] = min(options.samples, _SAMPLES)
    return options.model_copy(update=changes)


def _few(segments: Sequence[Segment]) -> list[Segment]:
    return sorted(segments[:100], key=lambda one: abs(len(one.source) - _LENGTH))[:_SEGMENTS]
