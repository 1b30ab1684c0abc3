"""What JSON Lines and Parquet share: records whose fields may nest or hold lists."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from mtcore.data.ratings import Rating
from mtcore.data.readers import table
from mtcore.data.readers.base import Reading, TranslationUnit, Units
from mtcore.data.readers.rated import read_spans

Record = tuple[int, dict[str, Any]]  # a position and its fields


def read_records(reading: Reading, records: Iterator[Record]) -> Units:
    first = list(islice(records, 1))
    records = chain(first, records)
    if first and "spans" in first[0][1] and not reading.options.source_column:
        yield from read_spans(reading, records)
        return
    flat = ((position, _flatten(record)) for position, record in records)
    top = list(islice(flat, table.SAMPLE_ROWS))
    names = list(dict.fromkeys(name for _, fields in top for name in fields))
    if not names:
        return
    sample = [[_mended(" | ".join(fields.get(name, ()))) for name in names] for _, fields in top]
    source, targets, machine = table.choose_columns(reading, list(map(_mended, names)), sample)
    for position, fields in chain(top, flat):
        sources = fields.get(names[source]) or [""]
        references = [text for target in targets for text in fields.get(names[target], ())]
        draft = "" if machine is None else "".join(fields.get(names[machine], ()))
        if any(_mended(text) != text for text in (*sources, *references, draft)):
            yield TranslationUnit(
                position, _mended(sources[0] or "".join(references)), skip="broken Unicode"
            )
        else:
            rating = None if machine is None else Rating(translation=draft.strip())
            skip = "several sources" if sources[1:] else None
            yield TranslationUnit(position, sources[0], references, skip, rating)


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, list[str]]:
    """`{"translation": {"en": "Hi"}}` becomes `{"translation.en": ["Hi"]}`."""
    fields: dict[str, list[str]] = {}
    for name, value in record.items():
        if isinstance(value, str):
            fields[prefix + name] = [value]
        elif isinstance(value, dict):
            fields |= _flatten(_by_language(value), f"{prefix}{name}.")
        else:
            values = value if isinstance(value, list) else [value]
            fields[prefix + name] = [_text(item) for item in values if item is not None]
    return fields


def _by_language(value: dict[str, Any]) -> dict[str, Any]:
    """Undo the hub's other shape, a list of languages beside a list of translations."""
    languages, texts = value.get("language"), value.get("translation")
    if not (isinstance(languages, list) and isinstance(texts, list)):
        return value
    grouped: dict[str, Any] = {}
    for language, text in zip(languages, texts, strict=False):
        grouped.setdefault(str(language), []).append(text)
    return grouped


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _mended(text: str) -> str:
    """JSON can spell half a surrogate pair, as when a string was cut inside an emoji."""
    return text if text.isascii() else text.encode(errors="replace").decode()
