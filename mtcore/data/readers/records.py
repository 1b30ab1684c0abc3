"""Reads the records of JSON and Parquet files, whose fields may be nested or hold lists."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

from pydantic import BaseModel, ValidationError

from mtcore.core.errors import pydantic_error_message
from mtcore.data.ratings import Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.columns import choose_columns
from mtcore.data.readers.table import SAMPLE_ROWS

Record = tuple[int, Mapping[str, object]]  # (position, fields)


class _RatedRecord(BaseModel):
    """What a record with error spans needs, in addition to the fields of `Rating`."""

    source: str
    reference: str | None = None
    spans: list[object]


def read_records(context: ImportContext, records: Iterator[Record]) -> UnitStream:
    first_record = next(records, None)
    if first_record is None:
        return
    _, first_fields = first_record
    records = chain([first_record], records)
    if "spans" in first_fields and not context.options.source_column:
        yield from _read_rated_records(context, records)
    else:
        yield from _read_as_table(context, records)


def _read_rated_records(context: ImportContext, records: Iterable[Record]) -> UnitStream:
    for position, fields in records:
        try:
            record = _RatedRecord.model_validate(fields)
            rating = Rating.model_validate(fields)
            for text in (record.source, record.reference or "", rating.model_dump_json()):
                text.encode()  # Raises a ValueError for a lone surrogate.
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"]))
            message = ": ".join(filter(None, [field, pydantic_error_message(problem)]))
            raise context.file.error(message, position) from error
        except ValueError:
            yield TranslationUnit(position, "", skip_reason="broken Unicode")
        else:
            yield TranslationUnit(position, record.source, [record.reference or ""], rating=rating)


def _read_as_table(context: ImportContext, records: Iterator[Record]) -> UnitStream:
    """Treats each flattened field as a column."""
    rows = ((position, _flatten_fields(fields)) for position, fields in records)
    first_rows = list(islice(rows, SAMPLE_ROWS))
    names = list(dict.fromkeys(name for _, fields in first_rows for name in fields))
    if not names:
        return
    sample = [
        [_replace_surrogates(" | ".join(fields.get(name, ()))) for name in names]
        for _, fields in first_rows
    ]
    source_column, target_columns, machine_column = choose_columns(
        context, list(map(_replace_surrogates, names)), sample
    )
    for position, fields in chain(first_rows, rows):
        sources = fields.get(names[source_column]) or [""]
        references = [text for column in target_columns for text in fields.get(names[column], ())]
        machine = "" if machine_column is None else "".join(fields.get(names[machine_column], ()))
        if any(_replace_surrogates(text) != text for text in (*sources, *references, machine)):
            excerpt = _replace_surrogates(sources[0] or "".join(references))
            yield TranslationUnit(position, excerpt, skip_reason="broken Unicode")
        else:
            rating = None if machine_column is None else Rating(translation=machine.strip())
            skip_reason = "several sources" if len(sources) > 1 else None
            yield TranslationUnit(position, sources[0], references, skip_reason, rating)


def _flatten_fields(fields: Mapping[str, object], prefix: str = "") -> dict[str, list[str]]:
    """`{"translation": {"en": "Hi"}}` becomes `{"translation.en": ["Hi"]}`."""
    flat: dict[str, list[str]] = {}
    for name, value in fields.items():
        if isinstance(value, str):
            flat[prefix + name] = [value]
        elif isinstance(value, dict):
            flat |= _flatten_fields(_group_by_language(value), f"{prefix}{name}.")
        else:
            items = value if isinstance(value, list) else [value]
            flat[prefix + name] = [_to_text(item) for item in items if item is not None]
    return flat


def _group_by_language(fields: Mapping[str, object]) -> Mapping[str, object]:
    """Some datasets on the Hub have a list of languages and a parallel list of translations."""
    languages = fields.get("language")
    translations = fields.get("translation")
    if not (isinstance(languages, list) and isinstance(translations, list)):
        return fields
    grouped: dict[str, list[object]] = {}
    for language, translation in zip(languages, translations, strict=False):
        grouped.setdefault(str(language), []).append(translation)
    return grouped


def _to_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _replace_surrogates(text: str) -> str:
    """JSON can hold half of a surrogate pair, for example if a string was cut inside an emoji."""
    return text if text.isascii() else text.encode(errors="replace").decode()
