"""One whole run of the `annotator` method."""

import math
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import set_seed

from mtcore.annotator.examples import Examples, read_examples, training_batch
from mtcore.annotator.model import backward, load_annotator, save_annotator, tag_all
from mtcore.annotator.report import measure, write_report
from mtcore.annotator.thresholds import AnnotatorValidator
from mtcore.core.errors import InputError, NotANumberError
from mtcore.methods.annotator import AnnotatorSpec
from mtcore.metrics.annotator import AnnotatorMetadata, read_metadata
from mtcore.metrics.comet_base import ANNOTATOR_FILE
from mtcore.pipelines.dry_run import DRY_RUN_STAGE
from mtcore.reporting.events import Finished
from mtcore.reporting.results import HELD_OUT
from mtcore.run.context import RunContext
from mtcore.training.loop import TrainingLoop

_HELD_OUT_SOURCES = 200
_MODES = 0, 0, 1, 2  # with the source half the time; else with the reference, or with both
_RATE, _WIDTH = 1.5e-4, 384  # MiniLM's; a wider encoder takes smaller steps


def execute(run: RunContext[AnnotatorSpec]) -> Finished:
    spec = run.spec
    set_seed(spec.seed)
    run.reporter.muted = bool(run.checkpoints.resume_from)
    with run.reporter.stage("Read the data"):
        tests, held_out, train = _read(run, spec)
    pin = run.pins.models[spec.model]
    with run.reporter.stage("Load the encoder"):
        model = load_annotator(pin)
    earlier = read_metadata(pin) if ANNOTATOR_FILE in pin.files else None
    references = spec.use_reference and any(one.segment.references for one in train.rated)

    encoder = earlier.encoder if earlier else pin.public_name
    described = AnnotatorMetadata(
        name=spec.annotator_name
        or "-".join([*spec.direction, run.pins.corpora["train"].digest[:6]]),
        source_lang=spec.source_lang,
        target_lang=spec.target_lang,
        reads_references=references,
        encoder=encoder,
        licence=earlier.licence if earlier else pin.licence,
        bias=[],
    )

    def save(folder: Path) -> None:
        on_hub = "/" in encoder  # so that the download works on another machine
        save_annotator(model, described, folder, encoder if on_hub else str(folder.resolve()))

    # The first training step comes at once, so only marking and saving could fail late.
    with run.reporter.stage(DRY_RUN_STAGE), TemporaryDirectory(dir=run.folder.root) as aside:
        tag_all(model, [one.row(False) for one in (train.rated or train.sound)[:2]])
        save(Path(aside, "model"))

    tuner, reason = _train(run, spec, model, train, held_out, references)
    if earlier and not (held_out.rated or held_out.sound):
        tuner.bias = earlier.bias
    model.hidden2tag.bias.data += torch.tensor(tuner.bias, device=model.device)
    described.bias = tuner.bias
    with run.reporter.stage("Save the model"):
        save(run.folder.model)
    if not tests and (held_out.rated or held_out.sound):
        tests = [(HELD_OUT, held_out)]
    measured = [
        measure(run, model, described, name, f"test set {number}", examples)
        for number, (name, examples) in enumerate(tests, 1)
    ]
    finished = write_report(run, described, measured, tuner.kept_step, reason)
    run.checkpoints.clear()
    return finished


def _read(
    run: RunContext[AnnotatorSpec], spec: AnnotatorSpec
) -> tuple[list[tuple[Any, Examples]], Examples, Examples]:
    """The test sets, what is held out, and what is trained on. No source is in two of them."""
    tests: list[tuple[Any, Examples]] = []
    seen: list[str] = []
    train, dev = Examples([], []), None
    for use in sorted(spec.data_uses(), key=lambda use: use.role == "train"):
        corpus = run.datasets.corpus(use)
        if use.role == "train":
            train += read_examples(corpus, use.direction, spec.max_rows, spec.seed, seen)
            continue
        examples = read_examples(corpus, use.direction, None, spec.seed)
        seen += examples.sources
        if use.role == "dev":
            dev = examples
        else:
            tests.append((use.data, examples))
    if dev is None:
        train, dev = train.split(_HELD_OUT_SOURCES, spec.seed)
    if not spec.planted:
        train, dev = replace(train, sound=[]), replace(dev, sound=[])
    if not (train.rated or train.sound):
        raise InputError(
            "nothing is left to learn from: every training source is also in a test or dev set, "
            "or the data has no marked errors and `planted` is 0"
        )
    run.reporter.info(
        f"Learning from {len(train.rated):,} rated translations, and from errors planted in "
        f"{len(train.sound):,} sound ones. {len(set(dev.sources)):,} sources are held out, and "
        "so is every source of a test set."
    )
    return tests, dev, train


def _train(
    run: RunContext[AnnotatorSpec],
    spec: AnnotatorSpec,
    model: Any,
    train: Examples,
    held_out: Examples,
    references: bool,
) -> tuple[AnnotatorValidator, str | None]:
    """Leaves the model at its best checkpoint. Also gives the reason, if it stopped early."""
    size, reason = spec.batch_size, None
    rated = max(round(size * (1 - spec.planted)), 1) if train.sound else size
    rated *= bool(train.rated)
    an_epoch = len(train.rated) / rated if rated else len(train.sound) / size
    steps = spec.max_steps or math.ceil(spec.epochs * an_epoch)
    if spec.gradient_checkpointing:
        model.encoder.model.gradient_checkpointing_enable({"use_reentrant": False})
    tuner = AnnotatorValidator(model, held_out, references, run.reporter)
    rate = _RATE * min(_WIDTH / model.encoder.output_units, 1) ** 2
    loop = TrainingLoop(run, spec, model, rate, steps, tuner)
    try:
        for step in loop.steps():
            batch = training_batch(train, size, rated, step, spec.seed)
            draw = Random(f"{spec.seed} {step} modes").choice
            modes = [draw(_MODES) if references and one.segment.references else 0 for one in batch]
            loop.report(loop.optimizer_step(backward(model, batch, modes)))
    except NotANumberError as stop:
        if not tuner.kept_step:
            raise InputError(f"{stop}; try a lower `learning_rate`") from stop
        reason = str(stop)
    model.load_state_dict(loop.finish(), strict=False)
    return tuner, reason
