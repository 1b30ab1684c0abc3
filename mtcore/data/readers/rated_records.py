"""Reads ratings that are stored as fields: in a JSON record, a table's row, or an XML unit."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from xml.etree.ElementTree import Element

from pydantic import BaseModel, ValidationError

from mtcore.core.errors import InputError
from mtcore.core.validation import describe_first_error
from mtcore.data.input_file import InputFile
from mtcore.data.ratings import Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.xml_extensions import RATING_TYPE

Record = tuple[int, Mapping[str, object]]  # (position, fields)

_RatedRecordReader = Callable[[ImportContext, int, Mapping[str, object]], TranslationUnit]


class _RatedRecord(BaseModel):
    """What a record with error spans needs, in addition to the fields of `Rating`."""

    source: str
    reference: str | None = None
    spans: list[object]


def read_rated_records(
    context: ImportContext, records: Iterable[Record], read_record: _RatedRecordReader
) -> UnitStream:
    for position, fields in records:
        try:
            unit = read_record(context, position, fields)
            assert unit.rating
            for text in (unit.source, *unit.references, unit.rating.model_dump_json()):
                text.encode()  # Raises a ValueError for a lone surrogate.
        except ValidationError as error:
            raise _invalid_rating_error(context.file, position, error) from error
        except ValueError:
            yield TranslationUnit(position, "", skip_reason="broken Unicode")
        else:
            yield unit


def read_record_with_spans(
    context: ImportContext, position: int, fields: Mapping[str, object]
) -> TranslationUnit:
    record = _RatedRecord.model_validate(fields)
    rating = Rating.model_validate(fields)
    return TranslationUnit(position, record.source, [record.reference or ""], rating=rating)


def is_span_table(names: Sequence[str], first_row: Sequence[str]) -> bool:
    """Whether the columns are the fields of a record with spans, which are a JSON list."""
    cells = dict(zip(names, first_row, strict=False))
    return {"source", "translation", "spans"} <= cells.keys() and cells["spans"].startswith("[")


def read_span_table(
    context: ImportContext, names: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]
) -> UnitStream:
    def as_fields(cells: Sequence[str]) -> Mapping[str, object]:
        fields = dict(zip(names, cells, strict=False))
        with suppress(ValueError, RecursionError):  # The text is then refused as not being a list.
            return fields | {"spans": json.loads(fields.get("spans", ""))}
        return fields

    records = ((position, as_fields(cells)) for position, cells in rows if cells != names)
    return read_rated_records(context, records, read_record_with_spans)


def find_rating(
    file: InputFile, line: int, unit: Element, tag: str, type_attribute: str
) -> Rating | None:
    """The rating in a TMX or XLIFF unit that was downloaded from Errata."""
    for element in unit.iter(tag):
        if element.get(type_attribute) == RATING_TYPE:
            try:
                return Rating.model_validate_json(element.text or "")
            except ValidationError as error:
                raise _invalid_rating_error(file, line, error) from error
    return None


def _invalid_rating_error(file: InputFile, position: int, error: ValidationError) -> InputError:
    return file.error(describe_first_error(error), position)
