"""What any run has: its spec, data, cache, checkpoints and reporter."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

from mtcore.checkpoints import Checkpoints
from mtcore.data.corpus import Corpus
from mtcore.data.uses import DataUse
from mtcore.errors import InputError
from mtcore.launch import Launch
from mtcore.pins import Pins
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.segments import Segment
from mtcore.spec import Spec
from mtcore.store import Store

T = TypeVar("T")
Advance = Callable[[int], None]


class Stages:
    trained = 0  # the steps by which the model has left the pinned one

    def __init__(
        self, spec: Spec, pins: Pins, folder: RunFolder, store: Store, reporter: Reporter
    ) -> None:
        self.spec, self.pins, self.folder, self.store = spec, pins, folder, store
        self.reporter = reporter

    @property
    def launch(self) -> Launch:
        return Launch(self.spec, self.pins)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder.root, self.launch)

    def stage(
        self,
        name: str,
        items: Sequence[Any],
        inputs: list[Any],
        kind: type[T],
        build: Callable[[Sequence[Any], int, Advance], list[T]],
        size: int = 1024,
    ) -> list[T]:
        """A result for each item, built and cached in numbered parts, so that a crash loses one."""
        results: list[T] = []
        with self.reporter.stage(name, len(items)) as progress:
            progress.cached = True
            for number, start in enumerate(range(0, len(items), size)):
                part = items[start : start + size]
                work = partial(build, part, number, progress.advance)
                found, cached = self.stage_store.fetch([inputs, part, number], list[kind], work)  # type: ignore[valid-type]
                progress.advance(len(part) * cached)
                progress.cached &= cached
                results += found
        return results

    @property
    def stage_store(self) -> Store:
        """What a trained model made is of use to this run alone, and goes into its checkpoints."""
        return Store(self.checkpoints.work) if self.trained else self.store

    @property
    def training_digests(self) -> list[str]:
        uses = self.spec.data_uses()
        return [self.pins.corpora[use.field].digest for use in uses if use.role == "train"]

    def corpus(self, use: DataUse) -> Corpus:
        pin = self.pins.corpora[use.field]
        corpus = Corpus(pin.path)
        if corpus.digest != pin.digest:
            raise InputError(f"the data of {use.field} has changed since the run was launched")
        return corpus

    def segments(self, use: DataUse) -> list[Segment]:
        """All of a test or dev set, in the direction as the spec spells it."""
        return [Segment(row.source, row.references, use.direction) for row in self.corpus(use)]
