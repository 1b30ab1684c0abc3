"""Reads JSON Lines, or one JSON array of objects."""

from collections.abc import Iterator

from mtcore.data.input_file import InputFile
from mtcore.data.readers import keyed_json
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.json_file import is_one_object, load_json, parse_json, refuse_deep_nesting
from mtcore.data.readers.rated_records import Record
from mtcore.data.readers.records import is_record, read_records


def read(context: ImportContext) -> UnitStream:
    file = context.file
    with refuse_deep_nesting(file):
        if not is_one_object(file):
            yield from read_records(context, _parse_records(file))
        elif is_record(context, fields := load_json(file)):
            yield from read_records(context, iter([(1, fields)]))
        else:
            yield from keyed_json.read_alone(context)


def _parse_records(file: InputFile) -> Iterator[Record]:
    values: Iterator[tuple[int, object]]
    if file.head().lstrip().startswith("["):
        values = enumerate(load_json(file), 1)
    else:
        values = (
            (number, parse_json(file, line, first_line=number))
            for number, line in enumerate(file.lines(), 1)
            if line.strip()
        )
    for position, value in values:
        if not isinstance(value, dict):
            raise file.error(f'record {position} is not an object such as {{"source": "…"}}')
        yield position, value
