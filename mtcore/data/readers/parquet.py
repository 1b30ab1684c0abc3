"""Parquet, flat or in the hub's nested shape."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from mtcore.data import limits
from mtcore.data.input_file import Upload
from mtcore.data.readers.base import Reading, Units
from mtcore.data.readers.records import Record, read_records

# Few, as a row's size shows only once it is decoded.
_BATCH_ROWS = 128


def read(reading: Reading) -> Units:
    return read_records(reading, _records(reading.file))


def _records(file: Upload) -> Iterator[Record]:
    with file.seekable() as path:
        try:
            with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as parquet:
                yield from _rows(file, parquet)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise file.error(f"this is not a readable Parquet file ({error})") from error


def _rows(file: Upload, parquet: pq.ParquetFile) -> Iterator[Record]:
    metadata = parquet.metadata
    sizes = [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]
    file.check_size(sum(sizes))
    file.check_size(max(sizes, default=0), limits.MAX_ROW_GROUP_BYTES)
    position = decoded = 0
    for group in range(len(sizes)):
        for batch in parquet.iter_batches(_BATCH_ROWS, [group], use_threads=False):
            # The sizes above count a repeated value once.
            decoded += batch.nbytes
            file.check_size(decoded)
            yield from enumerate(batch.to_pylist(maps_as_pydicts="lossy"), position + 1)
            position += len(batch)
            file.done = position / metadata.num_rows
