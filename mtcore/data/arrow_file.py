"""Arrow IPC files that are written as a stream and read by row number.

A file is its batches of rows, then one empty batch whose custom metadata holds a JSON manifest.
The manifest comes last because counts and digests are known only then.
"""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

_MANIFEST = b"errata"

Indices = Sequence[int] | np.ndarray


class BatchWriter:
    """Writes beside `path` and renames at the end, so that no reader sees half a file."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path = path
        self._partial = path.with_name(f"{path.name}.side-partial-{uuid.uuid4().hex}")
        self._schema = schema
        self._sink = pa.OSFile(str(self._partial), "wb")
        self._writer = pa.ipc.new_file(self._sink, schema)
        self._sizes: list[int] = []

    def write(self, batch: pa.RecordBatch) -> None:
        if len(batch):
            self._writer.write_batch(batch)
            self._sizes.append(len(batch))

    def finish(self, manifest: dict[str, Any]) -> None:
        self._writer.write_batch(
            pa.RecordBatch.from_pylist([], schema=self._schema),
            custom_metadata={_MANIFEST: json.dumps({**manifest, "batch_rows": self._sizes})},
        )
        self._writer.close()
        os.fsync(self._sink.fileno())
        self._sink.close()
        self._partial.replace(self._path)

    def discard(self) -> None:
        """Remove the file unless it was finished."""
        self._sink.close()
        self._partial.unlink(missing_ok=True)


class BatchFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._mapped = pa.ipc.open_file(pa.memory_map(str(path)))
        last = self._mapped.get_batch_with_custom_metadata(self._mapped.num_record_batches - 1)
        self.manifest: dict[str, Any] = json.loads((last.custom_metadata or {})[_MANIFEST])
        self._starts = np.cumsum([0, *self.manifest["batch_rows"]])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, indices: Indices) -> list[tuple[Any, ...]]:
        """Rows in the order given. Only their own pages of the file are read."""
        wanted = np.asarray(indices, dtype=np.int64)
        if wanted.size and not 0 <= wanted.min() <= wanted.max() < len(self):
            raise IndexError(f"row out of range; there are {len(self)}")
        numbers = np.searchsorted(self._starts, wanted, side="right") - 1
        offsets = wanted - self._starts[numbers]
        columns = {n: self._mapped.get_batch(n).columns for n in np.unique(numbers).tolist()}
        return [
            tuple(column[offset].as_py() for column in columns[number])
            for number, offset in zip(numbers.tolist(), offsets.tolist(), strict=True)
        ]

    def scan(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each batch, after the number of its first row."""
        # Read, not mapped: mapped pages would add up in the process's resident memory.
        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file)
            for number, start in enumerate(self._starts[:-1].tolist()):
                yield start, reader.get_batch(number)
