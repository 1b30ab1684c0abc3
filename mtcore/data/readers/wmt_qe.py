"""Reads MQM ratings in the layout of WMT's quality estimation task: a row for each translation."""

import re
from collections.abc import Iterable, Sequence

from mtcore.data.ratings import MAX_SPANS, Mark, Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.mqm import add_human_references, limit_rows, make_mark, parse_severity

_HEADER = [
    *("mt_system", "doc_id", "seg_id", "annotator_id"),
    *("source", "target", "start_ids", "end_ids", "errors"),
]
_OFFSETS = re.compile(r"\s*(?:-1|\d{1,9})(?: +(?:-1|\d{1,9}))*\s*")
_SEVERITIES = re.compile(r"\s*(?:(?:no-error|neutral|minor|major|critical)\s*)+", re.I)


def is_wmt_qe_row(cells: Sequence[str]) -> bool:
    """Whether this is the layout's header or one of its rows. Some files have no header."""
    cells = _restore_rows(cells)[0]
    return _is_header(cells) or (_has_offsets(cells) and bool(_SEVERITIES.fullmatch(cells[-1])))


def read_wmt_qe(context: ImportContext, rows: Iterable[tuple[int, Sequence[str]]]) -> UnitStream:
    units = [
        _read_row(context, position, cells)
        for first_line, joined_cells in limit_rows(context, rows)
        for position, cells in enumerate(_restore_rows(joined_cells), first_line)
        if not _is_header(cells)
    ]
    yield from add_human_references(context, units)


def _is_header(cells: Sequence[str]) -> bool:
    return [cell.strip().lower() for cell in cells[4 : len(_HEADER)]] == _HEADER[4:]


def _has_offsets(cells: Sequence[str]) -> bool:
    return len(cells) == len(_HEADER) and all(map(_OFFSETS.fullmatch, cells[6:8]))


def _restore_rows(cells: Sequence[str]) -> list[list[str]]:
    """Drops empty cells at the end, and repairs a fault of the published files.

    A text's opening quote was read as the start of a quoted cell. That cell continues to the next
    quote, which is the start of the translation or is in a later row.
    """
    cells = list(cells)
    while cells and not cells[-1].strip():
        cells.pop()
    if len(cells) == len(_HEADER) - 1 and cells[4].count("\t") == 1:
        cells[4:5] = [f'"{text}' for text in cells[4].split("\t")]
    elif any("\t" in cell and "\n" in cell for cell in cells):
        text = "\t".join(f'"{cell}' if "\t" in cell else cell for cell in cells)
        return [line.split("\t") for line in text.split("\n")]
    return [cells]


def _read_row(context: ImportContext, position: int, cells: Sequence[str]) -> TranslationUnit:
    if not _has_offsets(cells):
        raise context.file.error(
            f"a row of ratings needs these {len(_HEADER)} cells: {', '.join(_HEADER)}", position
        )
    system, doc, seg_id, rater, source, target, *errors = cells
    starts, ends, severities = (cell.split() for cell in errors)
    if not len(starts) == len(ends) == len(severities) <= MAX_SPANS:
        raise context.file.error(
            f"a row needs a start, an end and a severity for each of at most {MAX_SPANS:,} errors",
            position,
        )
    marks: list[Mark] = []
    for start, end, name in zip(map(int, starts), map(int, ends), severities, strict=True):
        if severity := parse_severity(context, name, position):
            marks.append(make_mark(target, None if start < 0 else (start, end), severity))
    rating = Rating(
        translation=target.strip(), spans=marks, system=system, doc=doc, seg_id=seg_id, rater=rater
    )
    return TranslationUnit(position, source, rating=rating)
