"""Reads MQM ratings in the layout of WMT's quality estimation task: a row for each translation."""

import re
from collections.abc import Iterable, Mapping, Sequence

from mtcore.data.ratings import MAX_SPANS, Mark, Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.mqm import add_human_references, limit_rows, make_mark, parse_severity

_METADATA = {"mt_system": "system", "doc_id": "doc", "seg_id": "seg_id", "annotator_id": "rater"}
_ERROR_COLUMNS = ("start_ids", "end_ids", "errors")
_REQUIRED_COLUMNS = ("source", "target", *_ERROR_COLUMNS)
_DEFAULT_COLUMNS = (*_METADATA, *_REQUIRED_COLUMNS)  # For a file with no header.
_OFFSETS = re.compile(r"\s*(?:-1|\d{1,9})(?:\s+(?:-1|\d{1,9}))*\s*")
_SEVERITIES = re.compile(r"\s*(?:(?:no-error|neutral|minor|major|critical)\s*)+", re.I)


def is_wmt_qe_table(names: Sequence[str], first_row: Sequence[str]) -> bool:
    if names:
        return set(_REQUIRED_COLUMNS) <= set(_column_keys(names))
    row = dict(zip(_DEFAULT_COLUMNS, first_row, strict=False))
    return _has_errors(row) and bool(_SEVERITIES.fullmatch(row["errors"]))


def read_wmt_qe(
    context: ImportContext, names: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]
) -> UnitStream:
    columns = _column_keys(names) or _DEFAULT_COLUMNS
    units = [
        _read_row(context, position, dict(zip(columns, cells, strict=False)))
        for first_line, joined_cells in limit_rows(context, rows)
        for position, cells in enumerate(_restore_rows(joined_cells), first_line)
        if cells != names  # The header repeats where files were concatenated.
    ]
    yield from add_human_references(context, units)


def _column_keys(names: Sequence[str]) -> Sequence[str]:
    return ["_".join(name.lower().replace("-", " ").split()) for name in names]


def _has_errors(row: Mapping[str, str]) -> bool:
    return row.keys() >= set(_REQUIRED_COLUMNS) and all(
        _OFFSETS.fullmatch(row[name]) for name in ("start_ids", "end_ids")
    )


def _restore_rows(cells: Sequence[str]) -> list[Sequence[str]]:
    """Repairs a fault of the published files, in which some cells are joined.

    A text's opening quote was read as the start of a quoted cell. That cell continues to the next
    quote, which is the start of the translation or is in a later row.
    """
    if any("\t" in cell and "\n" in cell for cell in cells):
        text = "\t".join(f'"{cell}' if "\t" in cell else cell for cell in cells)
        return [line.split("\t") for line in text.split("\n")]
    source = _DEFAULT_COLUMNS.index("source")
    if len(cells) > source + 1 and "\t" in cells[source] and _OFFSETS.fullmatch(cells[source + 1]):
        texts = [f'"{text}' for text in cells[source].split("\t", 1)]
        return [[*cells[:source], *texts, *cells[source + 1 :]]]
    return [cells]


def _read_row(context: ImportContext, position: int, row: Mapping[str, str]) -> TranslationUnit:
    starts, ends, severities = (row.get(name, "").split() for name in _ERROR_COLUMNS)
    if not _has_errors(row) or not len(starts) == len(ends) == len(severities) <= MAX_SPANS:
        raise context.file.error(
            f"a row needs a start, an end and a severity for each of at most {MAX_SPANS:,} errors, "
            "or -1, -1 and no-error",
            position,
        )
    marks: list[Mark] = []
    for start, end, name in zip(map(int, starts), map(int, ends), severities, strict=True):
        if severity := parse_severity(context, name, position):
            marks.append(make_mark(row["target"], None if start < 0 else (start, end), severity))
    metadata = {field: row.get(name, "") for name, field in _METADATA.items()}
    rating = Rating(translation=row["target"].strip(), spans=marks, **metadata)
    return TranslationUnit(position, row["source"], [row.get("reference", "")], rating=rating)
