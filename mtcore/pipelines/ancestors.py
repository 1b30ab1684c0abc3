"""Keeps the sources that a model's earlier runs trained on out of a run's test and dev sets."""

import numpy as np

from mtcore.config.base import RunSpec
from mtcore.data.dataset_ref import DatasetUse
from mtcore.data.leakage import corpus_hashes, is_among
from mtcore.data.source_record import EMPTY_RECORD, SOURCE_RECORD_FILE, SourceRecord
from mtcore.methods.annotator import AnnotatorSpec
from mtcore.pipelines.source_recovery import recover_record
from mtcore.run.context import RunContext
from mtcore.runtime import hub
from mtcore.runtime.distributed import world

_RECOVERED_RECORD_FILE = "recovered-sources.npz"


class Ancestors:
    """The runs that made the model from which this run starts."""

    def __init__(self, run: RunContext[RunSpec | AnnotatorSpec]) -> None:
        self._run = run
        self._record = _load_record(run)
        # The part of the record that this run's evaluation must avoid.
        self.excluded = self._record if run.spec.exclude_trained_sources else EMPTY_RECORD
        self.dev_left_out = 0
        self._sentences: list[str] = []
        if count := self._record.unknown_runs:
            runs = "an earlier run" if count == 1 else f"{count} earlier runs"
            self._report(
                f"The training data of {runs} of this model cannot be found, so the scores may "
                "include segments that the model was trained on.",
                is_warning=True,
            )

    def left_out_rows(self, use: DatasetUse) -> list[int]:
        """The rows of a test or dev set to leave out. They are counted in the run's verdict."""
        if not len(self._record.trained):
            return []
        corpus = self._run.datasets.corpus(use)
        rows = np.flatnonzero(is_among(corpus_hashes(corpus), self._record.trained)).tolist()
        if not rows:
            return []
        label = self._run.datasets.label(use)
        subject = f"{len(rows):,} of the {len(corpus):,} segments of {label}"
        if self.excluded is EMPTY_RECORD:
            self._report(
                f"An earlier run trained on {subject}, so its scores are probably too optimistic.",
                is_warning=True,
            )
            return []
        sentence = f"An earlier run trained on {subject}, so they are left out."
        if use.role == "dev":
            self.dev_left_out = len(rows)
            if len(rows) == len(corpus):
                sentence += " A part of the training data is held out instead."
        else:
            self._record.require_unseen_row(corpus, label)
        self._report(sentence)
        return rows

    def warn_if_nothing_is_held_out(self, held_out_count: int) -> None:
        if not held_out_count and len(self.excluded.trained):
            self._run.reporter.warn(
                "Too few training segments are new to this model to hold any out, so training is "
                "not checked. Give a `dev` set that the model was not trained on."
            )

    def extend_verdict(self, verdict: str) -> str:
        return " ".join([verdict, *self._sentences])

    def save_with(self, own_record: SourceRecord) -> None:
        """Write the record of the whole lineage into the folder of this run's model."""
        (self._record | own_record).write(self._run.folder.model / SOURCE_RECORD_FILE)

    def _report(self, sentence: str, is_warning: bool = False) -> None:
        self._sentences.append(sentence)
        (self._run.reporter.warn if is_warning else self._run.reporter.info)(sentence)


def _load_record(run: RunContext[RunSpec | AnnotatorSpec]) -> SourceRecord:
    pin = run.pins.models[run.spec.model]
    # A resumed run must hold out the same rows, even if an old dataset was deleted meanwhile.
    checkpoint = run.checkpoints.resume_from
    if checkpoint and (file := checkpoint.with_name(_RECOVERED_RECORD_FILE)).exists():
        record = SourceRecord.read(file)
    elif SOURCE_RECORD_FILE in pin.files and not pin.base:
        return _model_record(run, pin)
    else:
        record = _model_record(run, pin)
        if pin.base:  # an adapter for a tuned model
            record |= _model_record(run, pin.base)
    if (len(record.trained) or record.unknown_runs) and world.is_main_process:
        record.write(run.folder.root / _RECOVERED_RECORD_FILE)
    return record


def _model_record(run: RunContext[RunSpec | AnnotatorSpec], pin: hub.ModelPin) -> SourceRecord:
    if pin.folder and not pin.folder.exists():  # loading the model will report this
        return EMPTY_RECORD
    if SOURCE_RECORD_FILE in pin.files:
        return SourceRecord.read(hub.download_file(pin, SOURCE_RECORD_FILE))
    return recover_record(run, pin)
