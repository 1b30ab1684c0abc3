"""Reads Parquet files, either flat or nested as on the Hugging Face Hub."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from mtcore.data import limits
from mtcore.data.input_file import InputFile
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.rated_records import Record
from mtcore.data.readers.records import read_records

# Batches are small, because a row's size is known only after it is decoded.
_BATCH_ROWS = 128


def read(context: ImportContext) -> UnitStream:
    return read_records(context, _parse_records(context.file))


def _parse_records(file: InputFile) -> Iterator[Record]:
    with file.seekable_path() as path:
        try:
            with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as parquet:
                yield from _read_row_groups(file, parquet)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise file.error(f"this is not a readable Parquet file ({error})") from error


def _read_row_groups(file: InputFile, parquet: pq.ParquetFile) -> Iterator[Record]:
    metadata = parquet.metadata
    group_sizes = [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]
    file.check_size(sum(group_sizes))
    file.check_size(max(group_sizes, default=0), limits.MAX_ROW_GROUP_BYTES)
    rows_read = 0
    decoded_bytes = 0
    for group in range(metadata.num_row_groups):
        for batch in parquet.iter_batches(_BATCH_ROWS, [group], use_threads=False):
            # `group_sizes` counts a repeated value only once, so the decoded size is checked too.
            decoded_bytes += batch.nbytes
            file.check_size(decoded_bytes)
            yield from enumerate(batch.to_pylist(maps_as_pydicts="lossy"), rows_read + 1)
            rows_read += len(batch)
            file.fraction_read = rows_read / metadata.num_rows
