"""Opens the datasets that a run's spec names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from mtcore.config.base import Spec
from mtcore.config.pins import Pins
from mtcore.config.training import TrainingSpec
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetUse, dataset_labels, ref_name
from mtcore.data.source_record import SourceRecord
from mtcore.data.training_rows import (
    TrainingCorpora,
    TrainingCorpus,
    TrainingRows,
    choose_training_rows,
)
from mtcore.reporting.results import HELD_OUT_LABEL, Result


class Datasets:
    def __init__(self, spec: Spec, pins: Pins) -> None:
        self._spec, self._pins = spec, pins.corpora

    @property
    def training_digests(self) -> list[str]:
        return [self._pins[use.field].digest for use in self.uses("train")]

    def uses(self, role: str) -> list[DatasetUse]:
        return [use for use in self._spec.data_uses() if use.role == role]

    def label(self, use: DatasetUse) -> str:
        """What messages call the dataset."""
        return self._labels[use.field]

    def label_of_result(self, result: Result) -> str:
        """The label of the test set that gave this result."""
        scored = result.test, (result.source_lang, result.target_lang)
        uses = (use for use in self.uses("test") if (use.data, use.direction) == scored)
        return next(map(self.label, uses), HELD_OUT_LABEL)

    def corpus(self, use: DatasetUse) -> Corpus:
        pin = self._pins[use.field]
        corpus = Corpus(pin.path)
        if corpus.digest != pin.digest:
            raise InputError(f"{self.label(use)} has changed since the run was launched")
        return corpus

    def segments(self, use: DatasetUse) -> list[Segment]:
        """All the segments of a test or dev set, with the spec's language codes."""
        return [replace(segment, direction=use.direction) for segment in self.corpus(use)]

    def choose_training_rows(
        self, spec: TrainingSpec, test: Sequence[Segment], ancestors: SourceRecord
    ) -> TrainingRows:
        parts = [
            TrainingCorpus(self.corpus(use), use.direction, use.weight)
            for use in self.uses("train")
        ]
        # One held-out segment without a reference would leave the guard without its metric.
        if spec.more_train and any(part.corpus.has_references for part in parts):
            parts = [part._replace(can_be_held_out=part.corpus.has_references) for part in parts]
        return choose_training_rows(
            TrainingCorpora(parts),
            test,
            [segment for use in self.uses("dev") for segment in self.segments(use)],
            ancestors,
            max_held_out=spec.guard.size,
            max_rows=spec.max_sources,
            seed=spec.seed,
        )

    @cached_property
    def _labels(self) -> dict[str, str]:
        uses = list(self._spec.data_uses())
        names = {use.field: self._pins[use.field].name or ref_name(use.data) for use in uses}
        return dataset_labels(uses, names)
