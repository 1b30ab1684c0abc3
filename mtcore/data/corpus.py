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
from mtcore.core.search import caseless_pattern
from mtcore.core.segments import Segment
from mtcore.data.arrow_file import BATCH_ROWS, ArrowFileReader, ArrowFileWriter, Indices
from mtcore.data.paging import PagedSequence
from mtcore.data.ratings import Rating

FORMAT_VERSION = 1
SCHEMA = pa.schema([("source", pa.string()), ("references", pa.list_(pa.string()))])
RATED_SCHEMA = SCHEMA.append(pa.field("rating", pa.string()))  # A `Rating`, as JSON.
_BATCH_CHARACTERS = 2_000_000

ProgressCallback = Callable[[float], None]
"""Receives the fraction of the work that is done. It may raise an error to cancel the work."""


class Corpus(PagedSequence[Segment]):
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        try:
            self._file = ArrowFileReader(self.path)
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

    def __reduce__(self) -> tuple[type["Corpus"], tuple[Path]]:
        return Corpus, (self.path,)

    def __len__(self) -> int:
        return len(self._file)

    def __iter__(self) -> Iterator[Segment]:
        for batch in self.batches():
            yield from batch

    def take(self, indices: Indices) -> list[Segment]:
        return self._to_segments(self._file.take(indices))

    def ratings(self, indices: Indices) -> list[Rating]:
        return [Rating.model_validate_json(rating) for _, _, rating in self._file.take(indices)]

    @property
    def is_post_edits(self) -> bool:
        return self.is_rated and self.ratings([0])[0].is_post_edit

    def rows(self) -> Iterator[tuple[str, list[str], Rating | None]]:
        """Yields (source, references, rating) for all rows in order."""
        for _, batch in self.scan():
            for source, references, *rating in zip(*batch.to_pydict().values(), strict=True):
                yield source, references, Rating.model_validate_json(*rating) if rating else None

    def batches(self, size: int = BATCH_ROWS) -> Iterator[list[Segment]]:
        """Yields all rows in order, in lists of `size`."""
        pending: list[Segment] = []
        for _, batch in self.scan():
            pending += self._to_segments(zip(*batch.to_pydict().values(), strict=True))
            end = len(pending) - len(pending) % size
            yield from (pending[start : start + size] for start in range(0, end, size))
            pending = pending[end:]
        if pending:
            yield pending

    def scan(
        self, progress: ProgressCallback | None = None
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yields (index of the first row, batch) for each stored batch."""
        for start, batch in self._file.scan():
            yield start, batch
            if progress:
                progress((start + len(batch)) / len(self))

    def search(self, text: str) -> np.ndarray:
        """The sorted indices of rows whose source or references contain `text`, ignoring case."""
        pattern = caseless_pattern(text)

        def matching_indices(strings: pa.Array) -> np.ndarray:
            mask = pc.match_substring_regex(strings, pattern)
            return pc.indices_nonzero(mask).to_numpy()

        matches = [np.empty(0, np.int64)]
        for start, batch in self.scan():
            references = batch["references"]
            reference_rows = pc.list_parent_indices(references).to_numpy()
            source_matches = matching_indices(batch["source"]).astype(np.int64)
            reference_matches = reference_rows[matching_indices(references.flatten())]
            matches.append(start + np.union1d(source_matches, reference_matches))
        return np.concatenate(matches)

    def _to_segments(self, rows: Iterable[tuple[Any, ...]]) -> list[Segment]:
        sources_and_references = (row[:2] for row in rows) if self.is_rated else rows
        return [
            Segment(source, tuple(references), self.direction)
            for source, references in sources_and_references
        ]


class Selection(PagedSequence[tuple[int, Segment]]):
    """Some rows of a corpus, such as the results of a search. An item is (row index, segment)."""

    def __init__(self, corpus: Corpus, rows: np.ndarray) -> None:
        self.corpus = corpus
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Indices) -> list[tuple[int, Segment]]:
        rows = self.rows[np.asarray(indices, dtype=np.int64)]
        return list(zip(rows.tolist(), self.corpus.take(rows), strict=True))


class CorpusWriter:
    """A context manager. The file appears at `path` only if the block ends without an error."""

    def __init__(self, path: Path, direction: Direction) -> None:
        self._path = path
        self._direction = direction
        self._file: ArrowFileWriter | None = None  # The first batch decides the schema.
        self._digest = _ContentDigest()
        self._manifest: dict[str, int] = {"rows": 0, "references": 0}
        self._has_references: set[bool] = set()  # The values that rows have had so far.
        # The rows that are not written yet.
        self._sources: list[str] = []
        self._references: list[Sequence[str]] = []
        self._ratings: list[str] = []
        self._characters = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self.finish()
        finally:
            self.close()

    def add(
        self, source: str, references: Sequence[str] = (), rating: Rating | None = None
    ) -> None:
        if rating:
            self._ratings.append(rating.model_dump_json(exclude_defaults=True))
            self._characters += len(self._ratings[-1])
        self._sources.append(source)
        self._references.append(references)
        self._characters += len(source) + sum(map(len, references))
        if len(self._sources) == BATCH_ROWS or self._characters > _BATCH_CHARACTERS:
            self._flush()

    def add_batch(self, batch: pa.RecordBatch) -> None:
        self._flush()
        self._write(batch)

    def finish(self) -> None:
        self._flush()
        self._file = self._file or ArrowFileWriter(self._path, SCHEMA)
        self._file.finish(
            {
                "version": FORMAT_VERSION,
                "direction": self._direction,
                "digest": self._digest.hexdigest(),
                **self._manifest,
            }
        )

    def close(self) -> None:
        """Removes the file if it was not finished."""
        if self._file:
            self._file.close()

    def _flush(self) -> None:
        if not self._sources:
            return
        columns = [self._sources, self._references]
        if self._ratings:
            self._write(pa.record_batch([*columns, self._ratings], schema=RATED_SCHEMA))
        else:
            self._write(pa.record_batch(columns, schema=SCHEMA))
        self._sources = []
        self._references = []
        self._ratings = []
        self._characters = 0

    def _write(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        reference_counts = pc.list_value_length(batch["references"]).to_numpy()
        self._has_references |= {bool(reference_counts.min()), bool(reference_counts.max())}
        is_mixed = len(self._has_references) > 1
        if "rating" in batch.schema.names:
            self._manifest |= {"rated": True, "mixed": is_mixed}
        elif is_mixed:
            raise ValueError("either every row of a corpus has a reference, or none has")
        self._digest.update(batch, reference_counts)
        self._manifest["rows"] += len(batch)
        self._manifest["references"] += int(reference_counts.sum())
        self._file = self._file or ArrowFileWriter(self._path, batch.schema)
        self._file.write(batch)


class _ContentDigest:
    """SHA-256 over the rows of a corpus.

    Each stream of lengths or bytes is hashed separately, so that batch boundaries have no effect.
    """

    _STREAMS_WITHOUT_RATINGS = 5

    def __init__(self) -> None:
        self._hashes = [hashlib.sha256() for _ in range(self._STREAMS_WITHOUT_RATINGS)]

    def update(self, batch: pa.RecordBatch, reference_counts: np.ndarray) -> None:
        streams = [
            *_lengths_and_bytes(batch["source"]),
            reference_counts.astype("<i4").data,
            *_lengths_and_bytes(batch["references"].flatten()),
        ]
        if "rating" in batch.schema.names:
            streams += _lengths_and_bytes(batch["rating"])
        self._hashes += [hashlib.sha256() for _ in streams[len(self._hashes) :]]
        for stream_hash, stream in zip(self._hashes, streams, strict=False):
            stream_hash.update(stream)

    def hexdigest(self) -> str:
        digests = b"".join(stream_hash.digest() for stream_hash in self._hashes)
        return hashlib.sha256(digests).hexdigest()


def _lengths_and_bytes(strings: pa.Array) -> tuple[memoryview, memoryview]:
    """The strings' lengths in bytes, and their concatenated bytes."""
    if not len(strings):
        return memoryview(b""), memoryview(b"")
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, strings.offset * 4)
    return np.diff(bounds).astype("<i4").data, memoryview(data[int(bounds[0]) : int(bounds[-1])])


def copy_rows(
    corpus: Corpus, keep: np.ndarray, out: Path, progress: ProgressCallback | None = None
) -> Corpus:
    """Writes a new corpus of the rows at which the mask `keep` is true."""
    with CorpusWriter(out, corpus.direction) as writer:
        for start, batch in corpus.scan(progress):
            writer.add_batch(batch.filter(keep[start : start + len(batch)]))
    return Corpus(out)


def side_file(corpus_path: Path, name: str) -> Path:
    """The path of a file that belongs to a corpus and is deleted with it."""
    return corpus_path.with_name(f"{corpus_path.name}.side-{name}")


def delete_corpus(path: Path) -> None:
    """Deletes a corpus, its side files, and any temporary files that a killed writer left."""
    path.unlink(missing_ok=True)
    _delete_side_files(path, "*")


def delete_temporary_files(path: Path) -> None:
    """Deletes what a killed process left while it was writing a corpus or one of its side files."""
    for pattern in ("import-*", "*partial-*"):
        _delete_side_files(path, pattern)


def _delete_side_files(path: Path, pattern: str) -> None:
    for file in path.parent.glob(glob.escape(side_file(path, "").name) + pattern):
        if file.is_dir():
            shutil.rmtree(file, ignore_errors=True)  # The import may be removing it too.
        else:
            file.unlink(missing_ok=True)


def sub_progress(progress: ProgressCallback | None, start: float, end: float) -> ProgressCallback:
    """A callback for one step of a task. It reports the step's 0 to 1 as `start` to `end`."""
    return lambda fraction: progress(start + (end - start) * fraction) if progress else None
