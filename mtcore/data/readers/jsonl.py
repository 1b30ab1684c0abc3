"""JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterator
from typing import Any

from mtcore.data import limits
from mtcore.data.input_file import Upload
from mtcore.data.readers.base import Reading, Units
from mtcore.data.readers.records import Record, read_records

# Numbers stay as typed: 1.50 is not 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def read(reading: Reading) -> Units:
    try:
        yield from read_records(reading, _records(reading.file))
    except RecursionError as error:
        raise reading.file.error("its JSON is nested too deeply") from error


def _records(file: Upload) -> Iterator[Record]:
    values: Iterator[tuple[int, Any]]
    if file.sample().lstrip().startswith("["):
        values = enumerate(_decode(file, "".join(file.chunks(limit=limits.MAX_LOADED_BYTES)), 1), 1)
    else:
        lines = enumerate(file.lines(), 1)
        values = ((number, _decode(file, line, number)) for number, line in lines if line.strip())
    for number, value in values:
        if not isinstance(value, dict):
            raise file.error(f'record {number} is not an object such as {{"source": "…"}}')
        yield number, value


def _decode(file: Upload, text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise file.error(
            f"this is not JSON ({error.msg}); give one object a line, or one array of objects",
            line + error.lineno - 1,
        ) from error
