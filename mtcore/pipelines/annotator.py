"""A run of the `annotator` method: read the data, train, save the model, and evaluate it."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from comet.models import XCOMETMetric
from transformers import set_seed

from mtcore.annotator.evaluation import AnnotatorTestSet, evaluate_annotator
from mtcore.annotator.examples import Example, ExampleSet, read_examples
from mtcore.annotator.losses import accumulate_gradients
from mtcore.annotator.model import load_annotator, predict_in_batches, save_annotator
from mtcore.annotator.report import describe_outcome, write_report
from mtcore.annotator.sampling import training_batch
from mtcore.annotator.validator import AnnotatorValidator
from mtcore.core.errors import InputError, NotANumberError
from mtcore.data.dataset_ref import DatasetUse
from mtcore.data.leakage import source_hashes
from mtcore.data.source_record import SourceRecord
from mtcore.methods.annotator import AnnotatorSpec
from mtcore.metrics.annotator import AnnotatorMetadata, read_metadata
from mtcore.metrics.comet_base import ANNOTATOR_FILE
from mtcore.metrics.xcomet_spans import InputMode
from mtcore.pipelines.ancestors import Ancestors
from mtcore.pipelines.dry_run import DRY_RUN_STAGE
from mtcore.reporting.events import Finished
from mtcore.reporting.results import HELD_OUT, HELD_OUT_LABEL
from mtcore.run.context import RunContext
from mtcore.training.loop import TrainingLoop

_MAX_HELD_OUT_SOURCES = 200
# An example that has a reference is trained without it half of the time.
_TRAINING_MODES = (
    InputMode.SOURCE,
    InputMode.SOURCE,
    InputMode.REFERENCE,
    InputMode.SOURCE_AND_REFERENCE,
)
# The default learning rate suits MiniLM. A wider encoder gets a lower one.
_MINILM_LEARNING_RATE = 1.5e-4
_MINILM_HIDDEN_SIZE = 384


@dataclass(frozen=True)
class _DataSplits:
    train: ExampleSet
    held_out: ExampleSet
    tests: list[AnnotatorTestSet]


class _TrainingResult(NamedTuple):
    kept_step: int
    bias: list[float]  # the thresholds that were tuned at that step
    stop_reason: str | None


def execute(run: RunContext[AnnotatorSpec]) -> Finished:
    spec = run.spec
    set_seed(spec.seed)
    run.reporter.muted = bool(run.checkpoints.resume_from)
    with run.reporter.stage("Read the data"):
        ancestors = Ancestors(run)
        data = _read_data(run, ancestors)
    pin = run.pins.models[spec.model]
    with run.reporter.stage("Load the encoder"):
        model = load_annotator(pin)

    parent = read_metadata(pin) if ANNOTATOR_FILE in pin.files else None  # an earlier annotator
    default_name = "-".join([*spec.direction, run.pins.corpora["train"].digest[:6]])
    has_references = any(example.segment.references for example in data.train.rated)
    metadata = AnnotatorMetadata(
        name=spec.annotator_name or default_name,
        source_lang=spec.source_lang,
        target_lang=spec.target_lang,
        reads_references=spec.use_reference and has_references,
        encoder=parent.encoder if parent else pin.public_name,
        licence=parent.licence if parent else pin.licence,
        bias=[],
    )

    # A fault in training shows at the first step, so the dry run only predicts and saves.
    with run.reporter.stage(DRY_RUN_STAGE), TemporaryDirectory(dir=run.folder.root) as scratch:
        examples = (data.train.rated or data.train.clean)[:2]
        predict_in_batches(model, [example.to_input(with_reference=False) for example in examples])
        save_annotator(model, metadata, Path(scratch, "model"))

    training = _train(run, model, data, use_references=metadata.reads_references)
    # Without held-out data no thresholds were tuned, so an earlier annotator keeps those it had.
    metadata.bias = parent.bias if parent and data.held_out.is_empty else training.bias
    model.hidden2tag.bias.data += torch.tensor(metadata.bias, device=model.device)
    with run.reporter.stage("Save the model"):
        save_annotator(model, metadata, run.folder.model)
        hashes = source_hashes(data.train.sources), source_hashes(data.held_out.sources)
        ancestors.save_with(SourceRecord.from_hashes(*hashes))

    tests = data.tests
    if not tests and not data.held_out.is_empty:
        tests = [AnnotatorTestSet(HELD_OUT, HELD_OUT_LABEL, data.held_out)]
    evaluations = [evaluate_annotator(model, metadata, test, run.reporter) for test in tests]
    verdict = describe_outcome(evaluations, training.kept_step, training.stop_reason)
    finished = write_report(
        run,
        metadata,
        evaluations,
        verdict=ancestors.extend_verdict(verdict),
        kept_step=training.kept_step,
        stop_reason=training.stop_reason,
        dev_left_out=ancestors.dev_left_out,
    )
    run.checkpoints.clear()
    return finished


def _read_data(run: RunContext[AnnotatorSpec], ancestors: Ancestors) -> _DataSplits:
    """Training examples whose source is in a test set or in the held-out data are left out."""
    spec = run.spec
    datasets = run.datasets
    test_uses, dev_uses, train_uses = map(datasets.uses, ("test", "dev", "train"))
    tests = [_read_unseen(run, ancestors, use) for use in test_uses]
    held_out = train = nothing = ExampleSet([], [])
    for use in dev_uses:
        held_out = _read_unseen(run, ancestors, use).examples
    excluded_sources = [
        segment.source for use in test_uses + dev_uses for segment in datasets.corpus(use)
    ]
    parts = [
        read_examples(
            datasets.corpus(use), use.direction, spec.max_rows, spec.seed, excluded_sources
        )
        for use in train_uses
    ]
    held_out_keys = set()
    if held_out.is_empty:
        held_out_keys = sum(parts, nothing).choose_held_out(
            _MAX_HELD_OUT_SOURCES, spec.seed, ancestors.excluded
        )
    rng = np.random.default_rng([spec.seed, 5])
    for use, part in zip(train_uses, parts, strict=True):
        part_train, part_held_out = part.hold_out(held_out_keys)
        train += part_train.weighted(use.weight, rng)
        held_out += part_held_out
    ancestors.warn_if_nothing_is_held_out(len(held_out.sources))
    if not spec.planted:
        train = replace(train, clean=[])
        held_out = replace(held_out, clean=[])
    if train.is_empty:
        raise InputError(
            "there is no training data left: either every training source is also in a test or dev "
            "set, or the data has no marked errors and `planted` is 0"
        )
    run.reporter.info(
        f"Training on {len(train.rated):,} rated translations, and on synthetic errors added to "
        f"{len(train.clean):,} clean translations. {len(set(held_out.sources)):,} sources are held "
        "out for validation. No source of a test set is trained on."
    )
    return _DataSplits(train, held_out, tests)


def _read_unseen(
    run: RunContext[AnnotatorSpec], ancestors: Ancestors, use: DatasetUse
) -> AnnotatorTestSet:
    """A test or dev set, without the rows that an earlier run trained on."""
    corpus = run.datasets.corpus(use)
    rows = ancestors.left_out_rows(use)
    left_out_sources = [segment.source for segment in corpus.take(rows)]
    examples = read_examples(corpus, use.direction, None, run.spec.seed, left_out_sources)
    return AnnotatorTestSet(use.data, run.datasets.label(use), examples, rows)


def _train(
    run: RunContext[AnnotatorSpec], model: XCOMETMetric, data: _DataSplits, use_references: bool
) -> _TrainingResult:
    """Train the model, and leave it with the weights of its best checkpoint."""
    spec, train = run.spec, data.train
    rated_per_batch = _rated_per_batch(spec, train)
    if rated_per_batch:
        steps_per_epoch = len(train.rated) / rated_per_batch
    else:
        steps_per_epoch = len(train.clean) / spec.batch_size
    total_steps = spec.max_steps or math.ceil(spec.epochs * steps_per_epoch)
    if spec.gradient_checkpointing:
        model.encoder.model.gradient_checkpointing_enable({"use_reentrant": False})
    validator = AnnotatorValidator(model, data.held_out, use_references, run.reporter)
    width_ratio = min(_MINILM_HIDDEN_SIZE / model.encoder.output_units, 1)
    default_learning_rate = _MINILM_LEARNING_RATE * width_ratio**2
    loop = TrainingLoop(run, spec, model, default_learning_rate, total_steps, validator)
    stop_reason = None
    try:
        for step in loop.steps():
            batch = training_batch(train, spec.batch_size, rated_per_batch, step, spec.seed)
            modes = _draw_modes(batch, use_references, Random(f"{spec.seed} {step} modes"))
            losses = accumulate_gradients(model, batch, modes)
            loop.report(loop.optimizer_step(losses))
    except NotANumberError as error:
        if not validator.kept_step:
            raise InputError(f"{error}; try a lower `learning_rate`") from error
        stop_reason = str(error)
    model.load_state_dict(loop.finish(), strict=False)
    return _TrainingResult(validator.kept_step, validator.bias, stop_reason)


def _rated_per_batch(spec: AnnotatorSpec, train: ExampleSet) -> int:
    """The number of rated examples in each batch. The others are made from clean translations."""
    if not train.rated:
        return 0
    if not train.clean:
        return spec.batch_size
    return max(round(spec.batch_size * (1 - spec.planted)), 1)


def _draw_modes(batch: list[Example], use_references: bool, rng: Random) -> list[InputMode]:
    return [
        rng.choice(_TRAINING_MODES)
        if use_references and example.segment.references
        else InputMode.SOURCE
        for example in batch
    ]
