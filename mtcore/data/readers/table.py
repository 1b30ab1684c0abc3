"""Reads the rows of a table (CSV, TSV or a worksheet) as translation units."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from mtcore.data.import_options import AmbiguousColumnsError
from mtcore.data.ratings import Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.columns import Columns, choose_columns, guess_unnamed_columns, make_preview
from mtcore.data.readers.header_row import count_filled, find_header, may_start_with_header
from mtcore.data.readers.mqm import is_mqm_header, read_mqm
from mtcore.data.readers.rated_records import is_span_table, read_span_table
from mtcore.data.readers.wmt_qe import is_wmt_qe_table, read_wmt_qe

Row = tuple[int, Sequence[str]]  # (position, cells)

SAMPLE_ROWS = 100


def read_table(
    context: ImportContext, rows: Iterator[Row], is_delimited: bool = False
) -> UnitStream:
    """The table may have a header, and a title above the header."""
    blank_counts = Counter[int | None]()
    rows = non_empty_rows(rows, blank_counts)
    first_rows = list(islice(rows, SAMPLE_ROWS))
    if not first_rows:
        return
    has_chosen_source = bool(context.options.source_column)
    header_index = find_header(context, *zip(*first_rows, strict=True))
    names: Sequence[str] = []
    header_row = None
    if header_index is not None:
        # A row of one cell above the header is a title. A wider row could be data, so it is listed.
        for position, cells in first_rows[:header_index]:
            if count_filled(cells) > 1:
                yield TranslationUnit(position, " ".join(cells), skip_reason="above the header")
        header_row, names = first_rows[header_index]
        first_rows = first_rows[header_index + 1 :]
    if is_mqm_header(names) and not has_chosen_source:
        yield from read_mqm(context, names, chain(first_rows, rows))
        return
    if first_rows and is_wmt_qe_table(names, first_rows[0][1]) and not has_chosen_source:
        yield from read_wmt_qe(context, names, chain(first_rows, rows))
        return
    if first_rows and is_span_table(names, first_rows[0][1]) and not has_chosen_source:
        yield from read_span_table(context, names, chain(first_rows, rows))
        return
    width = len(names) or _most_common_width(first_rows)
    try:
        columns = _find_columns(context, names, [cells for _, cells in first_rows], width)
    except AmbiguousColumnsError as error:
        preview = error.preview
        preview.row_numbers = [position for position, _ in first_rows[: len(preview.rows)]]
        preview.header_row = header_row
        raise
    source, targets, machine, correction = columns
    width = max(width, *(i + 1 for i in (source, *targets, machine or 0)))
    # A spreadsheet gives every row as many cells as its widest row, even if they are empty.
    max_cells = len(names) or Counter(len(cells) for _, cells in first_rows).most_common(1)[0][0]
    for position, cells in chain(first_rows, rows):
        blank_count = blank_counts.pop(position, 0)
        if width == 1:  # As in plain text, a blank row is then an empty text.
            yield from (TranslationUnit(row, "") for row in range(position - blank_count, position))
        if len(cells) < width:
            cells = [*cells, *[""] * (width - len(cells))]
        if cells == names:
            yield TranslationUnit(position, cells[source], skip_reason="repeated header")
        elif is_delimited and len(cells) > max_cells and _filled_width(cells) > width:
            # An extra delimiter has shifted some cells, and it is not possible to tell which.
            yield TranslationUnit(position, " | ".join(cells), skip_reason="too many cells")
        elif correction is not None and cells[correction].strip():
            yield TranslationUnit(position, cells[source], [cells[correction]])
        else:
            rating = None if machine is None else Rating(translation=cells[machine].strip())
            references = [cells[i] for i in targets]
            yield TranslationUnit(position, cells[source], references, rating=rating)
    if width == 1:
        context.trailing_blank_lines = blank_counts[None]


def non_empty_rows(
    rows: Iterator[Row], blank_counts: Counter[int | None] | None = None
) -> Iterator[Row]:
    """Counts blank rows by the position of the row below them, or by None at the table's end."""
    blank_counts = Counter() if blank_counts is None else blank_counts
    for position, cells in rows:
        if not any(map(str.strip, cells)):
            blank_counts[None] += 1
            continue
        if None in blank_counts:
            blank_counts[position] = blank_counts.pop(None)
        yield position, cells


def _find_columns(
    context: ImportContext, names: Sequence[str], sample: Sequence[Sequence[str]], width: int
) -> Columns:
    options = context.options
    if names or options.source_column:
        columns = choose_columns(context, names, sample)
    else:
        columns = guess_unnamed_columns(context, sample, width)
    is_header_known = options.header is False or options.header_row or count_filled(names) > 1
    if not is_header_known and may_start_with_header(sample):
        raise AmbiguousColumnsError(
            f"{context.file.name}: the first row may be a header, but its names are not "
            "recognised; give the number of the header row, or say that there is no header",
            make_preview([], sample),
        )
    return columns


def _filled_width(cells: Sequence[str]) -> int:
    """The number of cells, not counting blank cells at the end."""
    return max(number for number, cell in enumerate(cells, 1) if cell.strip())


def _most_common_width(rows: Sequence[Row]) -> int:
    """Rows with one filled cell are ignored if possible, because they may only lack a target."""
    widths = Counter(_filled_width(cells) for _, cells in rows if count_filled(cells) > 1)
    if not widths:
        return max(_filled_width(cells) for _, cells in rows)
    [(width, _)] = widths.most_common(1)
    return width
