"""Stores the units that an import skipped, in a side file of the corpus."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from mtcore.data.arrow_file import ArrowFileReader, ArrowFileWriter, Indices
from mtcore.data.corpus import side_file
from mtcore.data.limits import MAX_SEGMENT_CHARACTERS
from mtcore.data.paging import PagedSequence

_SCHEMA = pa.schema(
    [
        ("position", pa.int64()),
        ("reason", pa.string()),
        ("text", pa.string()),
        ("row", pa.int64()),  # Version 1 has only the columns before this one.
        ("is_empty", pa.bool_()),
    ]
)
_BATCH_ROWS = 1024
_EXCERPT_CHARACTERS = 200
EMPTY_REASONS = ("empty", "no target")


def skipped_units_path(corpus_path: Path) -> Path:
    return side_file(corpus_path, "skipped")


class SkippedUnit(NamedTuple):
    position: int  # Its first line, or its row in a format without lines. Counted from 1.
    reason: str
    excerpt: str


class Gap(NamedTuple):
    """A skipped unit, and its place among the rows of the corpus."""

    row: int  # The number of rows before it.
    reason: str
    source: str
    is_empty: bool  # Whether the file has no translation here, rather than an unusable one.


class SkippedUnits(PagedSequence[SkippedUnit]):
    """The units that the import of a corpus skipped, in file order."""

    def __init__(self, corpus_path: Path) -> None:
        path = skipped_units_path(corpus_path)
        self._file = ArrowFileReader(path) if path.exists() else None
        manifest = {} if self._file is None else self._file.manifest
        self.is_version_1 = bool(self._file) and "is_plain_text" not in manifest
        self.is_plain_text: bool | None = manifest.get("is_plain_text")  # None if it is not known.
        self.trailing_blank_lines: int = manifest.get("trailing_blank_lines", 0)

    def __len__(self) -> int:
        return len(self._file or ())

    def take(self, indices: Indices) -> list[SkippedUnit]:
        rows = self._file.take(indices) if self._file else []
        return [
            SkippedUnit(position, reason, text[:_EXCERPT_CHARACTERS])
            for position, reason, text, *_ in rows
        ]

    def gaps(self) -> Iterator[Gap]:
        for start, batch in self._file.scan() if self._file else ():
            units = zip(*batch.to_pydict().values(), strict=True)
            for index, (position, reason, text, *place) in enumerate(units, start):
                # For version 1, the row can be found only if the positions are lines of plain text.
                row, is_empty = place or (position - 1 - index, reason in EMPTY_REASONS)
                yield Gap(row, reason, text, is_empty)

    def file_of(self, index: int) -> str:
        """The file or sheet that a unit came from, or "" if the import read only one."""
        files = self._file.manifest.get("files", []) if self._file else []
        found = bisect_right(files, index, key=lambda file: file["first_unit"])
        return str(files[found - 1]["name"]) if found else ""


class SkippedUnitsWriter:
    def __init__(self, corpus_path: Path) -> None:
        self.counts: Counter[str] = Counter()
        self._file = ArrowFileWriter(skipped_units_path(corpus_path), _SCHEMA)
        self._pending: list[tuple[object, ...]] = []
        self._files: list[dict[str, object]] = []

    def add(self, position: int, gap: Gap, file_name: str = "") -> None:
        if file_name != (self._files[-1]["name"] if self._files else ""):
            self._files.append({"name": file_name, "first_unit": self.counts.total()})
        self.counts[gap.reason] += 1
        text = gap.source[: MAX_SEGMENT_CHARACTERS + 1]  # Enough to tell it from any segment.
        self._pending.append((position, gap.reason, text, gap.row, gap.is_empty))
        if len(self._pending) == _BATCH_ROWS:
            self._flush()

    def finish(self, *, is_plain_text: bool, trailing_blank_lines: int) -> None:
        self._flush()
        layout = {"is_plain_text": is_plain_text, "trailing_blank_lines": trailing_blank_lines}
        self._file.finish({"files": self._files, **layout})

    def close(self) -> None:
        self._file.close()

    def _flush(self) -> None:
        if self._pending:
            self._file.write(
                pa.record_batch(list(zip(*self._pending, strict=True)), schema=_SCHEMA)
            )
            self._pending = []
