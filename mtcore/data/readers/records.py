"""Reads the records of JSON and Parquet files, whose fields may be nested or hold lists."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice

from mtcore.data.ratings import Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.bio_mqm import is_bio_mqm_record, read_bio_mqm_record
from mtcore.data.readers.columns import choose_columns
from mtcore.data.readers.headers import match_header
from mtcore.data.readers.json_file import replace_surrogates
from mtcore.data.readers.rated_records import Record, read_rated_records, read_record_with_spans
from mtcore.data.readers.table import SAMPLE_ROWS

_MAX_FIELDS_OF_LONE_RECORD = 20


def is_record(context: ImportContext, fields: Mapping[str, object]) -> bool:
    """Whether a file's only object is one row of a table, and not a program's texts by key."""
    names = list(map(replace_surrogates, _flatten_fields(fields)))
    return bool(context.options.source_column) or (
        len(names) <= _MAX_FIELDS_OF_LONE_RECORD
        and bool(match_header(names, context.direction).sources)
    )


def read_records(context: ImportContext, records: Iterator[Record]) -> UnitStream:
    first_record = next(records, None)
    if first_record is None:
        return
    _, first_fields = first_record
    records = chain([first_record], records)
    if "spans" in first_fields and not context.options.source_column:
        yield from read_rated_records(context, records, read_record_with_spans)
    elif is_bio_mqm_record(first_fields) and not context.options.source_column:
        yield from read_rated_records(context, records, read_bio_mqm_record)
    else:
        yield from _read_as_table(context, records)


def _read_as_table(context: ImportContext, records: Iterator[Record]) -> UnitStream:
    """Treats each flattened field as a column."""
    rows = ((position, _flatten_fields(fields)) for position, fields in records)
    first_rows = list(islice(rows, SAMPLE_ROWS))
    names = list(dict.fromkeys(name for _, fields in first_rows for name in fields))
    if not names:
        return
    sample = [
        [replace_surrogates(" | ".join(fields.get(name, ()))) for name in names]
        for _, fields in first_rows
    ]
    columns = choose_columns(context, list(map(replace_surrogates, names)), sample)
    for position, fields in chain(first_rows, rows):
        sources = fields.get(names[columns.source]) or [""]
        references = [text for column in columns.targets for text in fields.get(names[column], ())]
        machine, correction = (
            "" if column is None else "".join(fields.get(names[column], ()))
            for column in (columns.machine, columns.correction)
        )
        if correction.strip():
            references = [correction]
        if any(replace_surrogates(text) != text for text in (*sources, *references, machine)):
            excerpt = replace_surrogates(sources[0] or "".join(references))
            yield TranslationUnit(position, excerpt, skip_reason="broken Unicode")
        else:
            rating = None if columns.machine is None else Rating(translation=machine.strip())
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
