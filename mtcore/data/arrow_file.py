"""Arrow IPC files that are written as a stream and read by row number.

A file holds its batches of rows, then one empty batch whose custom metadata is a JSON manifest.
The manifest comes last because counts and digests are known only at the end.
"""

import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

BATCH_ROWS = 8192
_MANIFEST_KEY = b"errata"

Indices = Sequence[int] | np.ndarray


class ArrowFileWriter:
    """Writes to a temporary file and renames it at the end, so no reader sees half a file."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path = path
        # It is named as a side file, so that `delete_corpus` removes what a killed process left.
        self._partial_path = path.with_name(f"{path.name}.side-partial-{uuid.uuid4().hex}")
        self._schema = schema
        self._sink = pa.OSFile(str(self._partial_path), "wb")
        self._writer = pa.ipc.new_file(self._sink, schema)
        self._batch_rows: list[int] = []

    def write(self, batch: pa.RecordBatch) -> None:
        if len(batch):
            self._writer.write_batch(batch)
            self._batch_rows.append(len(batch))

    def finish(self, manifest: Mapping[str, object]) -> None:
        manifest_json = json.dumps({**manifest, "batch_rows": self._batch_rows})
        self._writer.write_batch(
            pa.RecordBatch.from_pylist([], schema=self._schema),
            custom_metadata={_MANIFEST_KEY: manifest_json},
        )
        self._writer.close()
        os.fsync(self._sink.fileno())
        self._sink.close()
        self._partial_path.replace(self._path)

    def close(self) -> None:
        """Removes the file if it was not finished."""
        self._sink.close()
        self._partial_path.unlink(missing_ok=True)


class ArrowFileReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._mapped = pa.ipc.open_file(pa.memory_map(str(path)))
        last = self._mapped.get_batch_with_custom_metadata(self._mapped.num_record_batches - 1)
        self.manifest: dict[str, Any] = json.loads((last.custom_metadata or {})[_MANIFEST_KEY])
        self._batch_starts = np.cumsum([0, *self.manifest["batch_rows"]])

    def __len__(self) -> int:
        return int(self._batch_starts[-1])

    def take(self, indices: Indices) -> list[tuple[Any, ...]]:
        """Returns the rows in the order given. It reads only the pages that hold these rows."""
        rows = np.asarray(indices, dtype=np.int64)
        if rows.size and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"a row number is out of range; the file has {len(self)} rows")
        batch_indices = np.searchsorted(self._batch_starts, rows, side="right") - 1
        offsets = rows - self._batch_starts[batch_indices]
        columns = {i: self._mapped.get_batch(i).columns for i in np.unique(batch_indices).tolist()}
        return [
            tuple(column[offset].as_py() for column in columns[batch_index])
            for batch_index, offset in zip(batch_indices.tolist(), offsets.tolist(), strict=True)
        ]

    def scan(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yields (index of the first row, batch) for each batch."""
        # The memory map is not used, because its pages would add up in resident memory.
        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file)
            for batch_index, start in enumerate(self._batch_starts[:-1].tolist()):
                yield start, reader.get_batch(batch_index)
