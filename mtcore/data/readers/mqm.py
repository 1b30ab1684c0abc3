"""Reads a table of MQM ratings in Google's layout, and has what the other layouts share."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from mtcore.core.segments import SEVERITIES, Severity
from mtcore.data.limits import MAX_MQM_ROWS, MAX_SEGMENT_CHARACTERS
from mtcore.data.ratings import MAX_CATEGORY_CHARACTERS, MAX_SPANS, Mark, Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream

_REQUIRED_COLUMNS = {"source", "target", "category", "severity"}
_SEGMENT_ID_COLUMNS = ("seg_id", "globalsegid", "docsegid", "doc_id")
_NO_ERROR_SEVERITIES = {"no-error", "no_error", "no error", "neutral"}
_ATTENTION_CHECK_SEVERITY = "hotw-test"
_HUMAN_SYSTEM = re.compile(r"ref([-.]?A)?")

_Row = tuple[int, Sequence[str]]  # (position, cells)


class _MarkedText(NamedTuple):
    text: str  # Without the tags.
    span: tuple[int, int] | None  # The offsets of the part that was between <v> and </v>.


def is_mqm_header(names: Sequence[str]) -> bool:
    return _REQUIRED_COLUMNS.issubset(_column_keys(names))


def read_mqm(context: ImportContext, names: Sequence[str], rows: Iterable[_Row]) -> UnitStream:
    """Each row is one error. A unit collects one rater's rows for one translation, in any order."""
    columns = _column_keys(names)
    units: dict[tuple[str, ...], TranslationUnit] = {}
    for position, cells in limit_rows(context, rows):
        if cells == names:  # The header repeats where files were concatenated.
            continue
        row = dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
        source = _parse_tags(row["source"])
        target = _parse_tags(row["target"])
        if row["severity"].strip().lower() == _ATTENTION_CHECK_SEVERITY:
            yield TranslationUnit(position, source.text, skip_reason="a rater's attention check")
            continue
        severity = parse_severity(context, row["severity"], position)
        metadata = {name: row.get(name, "") for name in ("system", "doc", "rater")}
        metadata["seg_id"] = next(filter(None, map(row.get, _SEGMENT_ID_COLUMNS)), "")
        # The texts are trimmed, because a span can add a space that the other rows do not have.
        key = (*metadata.values(), source.text.strip(), target.text.strip())
        if key not in units:
            rating = Rating(translation=target.text.strip(), spans=[], **metadata)
            references = [row.get("reference", "")]
            units[key] = TranslationUnit(position, source.text, references, rating=rating)
        if severity:
            marks = cast(list[Mark], _rating_of(units[key]).spans)
            if len(marks) == MAX_SPANS:
                raise context.file.error(
                    f"a translation can have at most {MAX_SPANS:,} errors", position
                )
            missing = source.text[slice(*source.span)] if source.span and not target.span else ""
            marks.append(make_mark(target.text, target.span, severity, row["category"], missing))
    context.notes.append("Each row holds the errors that one rater found in one translation.")
    yield from add_human_references(context, units.values())


def _column_keys(names: Sequence[str]) -> list[str]:
    return [name.strip().lower() for name in names]


def _rating_of(unit: TranslationUnit) -> Rating:
    assert unit.rating
    return unit.rating


def _parse_tags(tagged: str) -> _MarkedText:
    """If `<v>` is never closed, the span continues to the end of the text."""
    before, opening_tag, after = tagged.partition("<v>")
    text = tagged.replace("<v>", "").replace("</v>", "")
    if not opening_tag:
        return _MarkedText(text, None)
    start = len(before.replace("</v>", ""))
    length = len(after.partition("</v>")[0].replace("<v>", ""))
    return _MarkedText(text, (start, start + length))


def limit_rows(context: ImportContext, rows: Iterable[_Row]) -> Iterator[_Row]:
    for index, row in enumerate(rows):
        if index == MAX_MQM_ROWS:
            raise context.file.error(
                f"an MQM table can have at most {MAX_MQM_ROWS:,} rows; split it into parts"
            )
        yield row


def parse_severity(context: ImportContext, name: str, position: int) -> Severity | None:
    """None if the rater found no error."""
    severity = name.strip().lower()
    if severity in _NO_ERROR_SEVERITIES:
        return None
    if severity not in SEVERITIES:
        raise context.file.error(
            f"the severity {name[:50]!r} is not Minor, Major, Critical or No-error", position
        )
    return severity


def make_mark(
    target: str,
    span: tuple[int, int] | None,
    severity: Severity,
    category: str = "",
    missing: str = "",
) -> Mark:
    """The mark's offsets refer to the trimmed target. An error with no span is put at the end."""
    trimmed_length = len(target.strip())
    start = end = trimmed_length
    if span:
        indent = len(target) - len(target.lstrip())
        start, end = sorted(min(max(offset - indent, 0), trimmed_length) for offset in span)
    # `Mark` refuses a longer text. The importer skips a unit with so long a source anyway.
    missing = missing.strip()[:MAX_SEGMENT_CHARACTERS]
    category = category[:MAX_CATEGORY_CHARACTERS]
    return Mark(start=start, end=end, severity=severity, category=category, missing=missing)


def add_human_references(context: ImportContext, units: Collection[TranslationUnit]) -> UnitStream:
    """Gives each machine translation without a reference the human translation of its source."""

    def is_human(unit: TranslationUnit) -> bool:
        return bool(_HUMAN_SYSTEM.fullmatch(_rating_of(unit).system))

    human = {unit.source: _rating_of(unit).translation for unit in units if is_human(unit)}
    if human:
        context.notes.append(
            "The human translation (ref or refA) is also the reference of the other systems."
        )
    for unit in units:
        if unit.source in human and not is_human(unit) and not any(unit.references):
            yield unit._replace(references=[human[unit.source]])
        else:
            yield unit
