"""Opens the datasets that a run's spec names."""

from dataclasses import replace

from mtcore.config.base import Spec
from mtcore.config.pins import Pins
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetUse


class Datasets:
    def __init__(self, spec: Spec, pins: Pins) -> None:
        self._spec, self._pins = spec, pins.corpora

    @property
    def training_digests(self) -> list[str]:
        uses = self._spec.data_uses()
        return [self._pins[use.field].digest for use in uses if use.role == "train"]

    def corpus(self, use: DatasetUse) -> Corpus:
        pin = self._pins[use.field]
        corpus = Corpus(pin.path)
        if corpus.digest != pin.digest:
            raise InputError(f"the data of {use.field} has changed since the run was launched")
        return corpus

    def segments(self, use: DatasetUse) -> list[Segment]:
        """All the segments of a test or dev set, with the spec's language codes."""
        return [replace(segment, direction=use.direction) for segment in self.corpus(use)]
