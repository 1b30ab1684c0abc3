"""Stores the units that an import skipped, in a side file of the corpus."""

from bisect import bisect_right
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from mtcore.data.arrow_file import BATCH_ROWS, ArrowFileReader, ArrowFileWriter, Indices
from mtcore.data.corpus import side_file
from mtcore.data.paging import PagedSequence

_SCHEMA = pa.schema([("position", pa.int64()), ("reason", pa.string()), ("excerpt", pa.string())])
_EXCERPT_CHARACTERS = 200


def skipped_units_path(corpus_path: Path) -> Path:
    return side_file(corpus_path, "skipped")


class SkippedUnit(NamedTuple):
    position: int  # Its first line, or its row in a format without lines. Counted from 1.
    reason: str
    excerpt: str


class SkippedUnits(PagedSequence[SkippedUnit]):
    """The units that the import of a corpus skipped, in file order."""

    def __init__(self, corpus_path: Path) -> None:
        path = skipped_units_path(corpus_path)
        self._file = ArrowFileReader(path) if path.exists() else None

    def __len__(self) -> int:
        return len(self._file or ())

    def take(self, indices: Indices) -> list[SkippedUnit]:
        return [SkippedUnit(*row) for row in self._file.take(indices)] if self._file else []

    def file_of(self, index: int) -> str:
        """The file or sheet that a unit came from, or "" if the import read only one."""
        files = self._file.manifest.get("files", []) if self._file else []
        found = bisect_right(files, index, key=lambda file: file["first_unit"])
        return str(files[found - 1]["name"]) if found else ""


class SkippedUnitsWriter:
    def __init__(self, corpus_path: Path) -> None:
        self.counts: Counter[str] = Counter()
        self._file = ArrowFileWriter(skipped_units_path(corpus_path), _SCHEMA)
        self._pending: list[SkippedUnit] = []
        self._files: list[dict[str, object]] = []

    def add(self, position: int, reason: str, text: str, file_name: str = "") -> None:
        if file_name != (self._files[-1]["name"] if self._files else ""):
            self._files.append({"name": file_name, "first_unit": self.counts.total()})
        self.counts[reason] += 1
        self._pending.append(SkippedUnit(position, reason, text[:_EXCERPT_CHARACTERS]))
        if len(self._pending) == BATCH_ROWS:
            self._flush()

    def finish(self) -> None:
        self._flush()
        self._file.finish({"files": self._files})

    def close(self) -> None:
        self._file.close()

    def _flush(self) -> None:
        if self._pending:
            self._file.write(
                pa.record_batch(list(zip(*self._pending, strict=True)), schema=_SCHEMA)
            )
            self._pending = []
