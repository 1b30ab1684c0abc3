"""Reads JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterator
from typing import Any

from mtcore.data import limits
from mtcore.data.input_file import InputFile
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.records import Record, read_records

# Numbers are kept as text, so that 1.50 does not become 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def read(context: ImportContext) -> UnitStream:
    try:
        yield from read_records(context, _parse_records(context.file))
    except RecursionError as error:
        raise context.file.error("its JSON is nested too deeply") from error


def _parse_records(file: InputFile) -> Iterator[Record]:
    values: Iterator[tuple[int, object]]
    if file.head().lstrip().startswith("["):
        text = "".join(file.chunks(limit=limits.MAX_LOADED_BYTES))
        values = enumerate(_parse_json(file, text, first_line=1), 1)
    else:
        values = (
            (number, _parse_json(file, line, first_line=number))
            for number, line in enumerate(file.lines(), 1)
            if line.strip()
        )
    for position, value in values:
        if not isinstance(value, dict):
            raise file.error(f'record {position} is not an object such as {{"source": "…"}}')
        yield position, value


def _parse_json(file: InputFile, text: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise file.error(
            f"this is not JSON ({error.msg}); give one object per line, or one array of objects",
            first_line + error.lineno - 1,
        ) from error
