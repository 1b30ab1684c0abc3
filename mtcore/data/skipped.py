"""The units that an import left out, kept in a side file of the corpus."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from mtcore.data.arrow_file import BatchFile, BatchWriter, Indices
from mtcore.data.corpus import side_file
from mtcore.data.paging import Paged

_SCHEMA = pa.schema([("position", pa.int64()), ("reason", pa.string()), ("excerpt", pa.string())])
_EXCERPT_CHARACTERS = 200
_BATCH_ROWS = 8192


class SkippedUnit(NamedTuple):
    position: int  # from 1: the line on which it starts, or its row in a format without lines
    reason: str
    excerpt: str


class SkippedUnits(Paged[SkippedUnit]):
    """What the import of the corpus at `path` left out, in file order."""

    def __init__(self, path: Path) -> None:
        side = side_file(path, "skipped")
        self._file = BatchFile(side) if side.exists() else None

    def __len__(self) -> int:
        return len(self._file or ())

    def take(self, indices: Indices) -> list[SkippedUnit]:
        return [SkippedUnit(*row) for row in self._file.take(indices)] if self._file else []


class SkippedWriter:
    def __init__(self, corpus: Path) -> None:
        self.counts: Counter[str] = Counter()
        self._file = BatchWriter(side_file(corpus, "skipped"), _SCHEMA)
        self._held: list[SkippedUnit] = []

    def add(self, position: int, reason: str, text: str) -> None:
        self.counts[reason] += 1
        self._held.append(SkippedUnit(position, reason, text[:_EXCERPT_CHARACTERS]))
        if len(self._held) == _BATCH_ROWS:
            self._flush()

    def finish(self) -> None:
        self._flush()
        self._file.finish({})

    def discard(self) -> None:
        self._file.discard()

    def _flush(self) -> None:
        if self._held:
            self._file.write(pa.record_batch(list(zip(*self._held, strict=True)), schema=_SCHEMA))
            self._held = []
