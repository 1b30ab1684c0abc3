"""An imported dataset: one immutable, memory-mapped Arrow file. docs/data.md gives the format."""

import glob
import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.core.segments import Segment
from mtcore.data.arrow_file import BatchFile, BatchWriter, Indices
from mtcore.data.paging import Paged
from mtcore.data.ratings import Rating

FORMAT_VERSION = 1
SCHEMA = pa.schema([("source", pa.string()), ("references", pa.list_(pa.string()))])
RATED_SCHEMA = SCHEMA.append(pa.field("rating", pa.string()))  # JSON
_BATCH_ROWS = 8192
_BATCH_CHARACTERS = 2_000_000

Progress = Callable[[float], None]
"""Told the share of the work that is done, from 0 to 1. It may raise, to cancel."""


class Corpus(Paged[Segment]):
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        try:
            self._file = BatchFile(self.path)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{self.path.name} is missing or is not an imported dataset"
            ) from error
        manifest = self._file.manifest
        if manifest.get("version") != FORMAT_VERSION:
            raise InputError(f"{self.path.name} was imported by a newer version of Errata")
        self.direction = Direction(*manifest["direction"])
        self.digest: str = manifest["digest"]
        self.has_references: bool = manifest["references"] > 0 and not manifest.get("mixed")
        self.is_rated: bool = manifest.get("rated", False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Corpus, (self.path,)

    def __len__(self) -> int:
        return len(self._file)

    def __iter__(self) -> Iterator[Segment]:
        for batch in self.batches():
            yield from batch

    def take(self, indices: Indices) -> list[Segment]:
        return self._segments(self._file.take(indices))

    def ratings(self, indices: Indices) -> list[Rating]:
        return [Rating.model_validate_json(row[2]) for row in self._file.take(indices)]

    @property
    def is_post_edits(self) -> bool:
        return self.is_rated and self.ratings([0])[0].is_post_edit

    def batches(self, size: int = _BATCH_ROWS) -> Iterator[list[Segment]]:
        """Every row in order, `size` at a time."""
        held: list[Segment] = []
        for _, batch in self.scan():
            held += self._segments(zip(*batch.to_pydict().values(), strict=True))
            whole = len(held) - len(held) % size
            yield from (held[start : start + size] for start in range(0, whole, size))
            held = held[whole:]
        if held:
            yield held

    def scan(self, progress: Progress | None = None) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each stored batch, after the number of its first row."""
        for start, batch in self._file.scan():
            yield start, batch
            if progress:
                progress((start + len(batch)) / len(self))

    def search(self, text: str) -> np.ndarray:
        """The rows, in order, whose source or references hold `text` in any case."""

        def holding(strings: pa.Array) -> np.ndarray:
            return pc.indices_nonzero(
                pc.match_substring(strings, text, ignore_case=True)
            ).to_numpy()

        found = []
        for start, batch in self.scan():
            references = batch["references"]
            owners = pc.list_parent_indices(references).to_numpy()
            rows = holding(batch["source"]).astype(np.int64), owners[holding(references.flatten())]
            found.append(start + np.union1d(*rows))
        return np.concatenate([np.empty(0, np.int64), *found])

    def _segments(self, rows: Iterable[tuple[Any, ...]]) -> list[Segment]:
        return [Segment(row[0], tuple(row[1]), self.direction) for row in rows]


class Selection(Paged[tuple[int, Segment]]):
    """Some rows of a corpus, such as a search's, each after its row number."""

    def __init__(self, corpus: Corpus, rows: np.ndarray) -> None:
        self.corpus = corpus
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Indices) -> list[tuple[int, Segment]]:
        rows = self.rows[np.asarray(indices, dtype=np.int64)]
        return list(zip(rows.tolist(), self.corpus.take(rows), strict=True))


class CorpusWriter:
    """A context manager. The file appears at `path` only if its block ends without an error."""

    def __init__(self, path: Path, direction: Direction) -> None:
        self._path = path
        self._file: BatchWriter | None = None  # the first batch says whether it has ratings
        self._ratings: list[str] = []
        self._direction = direction
        self._sources: list[str] = []
        self._references: list[Sequence[str]] = []
        self._characters = 0
        self._counts: dict[str, int] = {"rows": 0, "references": 0}
        self._parallel: set[bool] = set()
        # A hash for each stream of lengths or bytes, so that batch boundaries make no difference.
        self._hashes = [hashlib.sha256() for _ in range(5)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self.finish()
        finally:
            self.discard()

    def add(
        self, source: str, references: Sequence[str] = (), rating: Rating | None = None
    ) -> None:
        if rating:
            self._ratings.append(rating.model_dump_json(exclude_defaults=True))
            self._characters += len(self._ratings[-1])
        self._sources.append(source)
        self._references.append(references)
        self._characters += len(source) + sum(map(len, references))
        if len(self._sources) == _BATCH_ROWS or self._characters > _BATCH_CHARACTERS:
            self._flush()

    def add_batch(self, batch: pa.RecordBatch) -> None:
        self._flush()
        self._write(batch)

    def finish(self) -> None:
        self._flush()
        digest = hashlib.sha256(b"".join(part.digest() for part in self._hashes)).hexdigest()
        self._file = self._file or BatchWriter(self._path, SCHEMA)
        self._file.finish(
            {"version": FORMAT_VERSION, "direction": self._direction, "digest": digest}
            | self._counts
        )

    def discard(self) -> None:
        if self._file:
            self._file.discard()

    def _flush(self) -> None:
        if self._sources:
            columns = [self._sources, self._references, *filter(None, [self._ratings])]
            self._write(pa.record_batch(columns, schema=RATED_SCHEMA if self._ratings else SCHEMA))
            self._sources, self._references, self._ratings, self._characters = [], [], [], 0

    def _write(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        counts = pc.list_value_length(batch["references"]).to_numpy().astype("<i4")
        self._parallel |= {bool(counts.min()), bool(counts.max())}
        if "rating" in batch.schema.names:
            self._counts |= {"rated": True, "mixed": len(self._parallel) > 1}
            self._hashes += [hashlib.sha256() for _ in range(7 - len(self._hashes))]
            for part, stream in zip(self._hashes[5:], _streams(batch["rating"]), strict=True):
                part.update(stream)
        elif len(self._parallel) > 1:
            raise ValueError("either every row of a corpus has a reference, or none has")
        streams = *_streams(batch["source"]), counts, *_streams(batch["references"].flatten())
        for part, stream in zip(self._hashes[:5], streams, strict=True):
            part.update(stream)
        self._counts["rows"] += len(batch)
        self._counts["references"] += int(counts.sum())
        self._file = self._file or BatchWriter(self._path, batch.schema)
        self._file.write(batch)


def _streams(strings: pa.Array) -> tuple[Any, Any]:
    """The strings' lengths in bytes, and their bytes end to end."""
    if not len(strings):
        return b"", b""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, strings.offset * 4)
    return np.diff(bounds).astype("<i4"), data[int(bounds[0]) : int(bounds[-1])]


def copy_rows(
    corpus: Corpus, keep: np.ndarray, out: Path, progress: Progress | None = None
) -> Corpus:
    """A new corpus of the rows at which the mask `keep` is true."""
    with CorpusWriter(out, corpus.direction) as writer:
        for start, batch in corpus.scan(progress):
            writer.add_batch(batch.filter(keep[start : start + len(batch)]))
    return Corpus(out)


def side_file(path: Path, kind: str) -> Path:
    """Where to keep something that belongs to the corpus at `path` and is deleted with it."""
    return path.with_name(f"{path.name}.side-{kind}")


def delete_corpus(path: Path) -> None:
    """Delete a corpus, its side files, and whatever a killed writer of it left."""
    path.unlink(missing_ok=True)
    for file in path.parent.glob(glob.escape(side_file(path, "").name) + "*"):
        if file.is_dir():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)


def stage(progress: Progress | None, start: float, end: float) -> Progress:
    """The progress of one stage, which takes the whole from `start` to `end`."""
    return lambda done: progress(start + (end - start) * done) if progress else None
