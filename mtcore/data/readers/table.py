"""Reads the rows of a table (CSV, TSV or a worksheet) as translation units."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from mtcore.data.ratings import Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.columns import choose_columns, guess_unnamed_columns, normalize_name
from mtcore.data.readers.headers import match_header
from mtcore.data.readers.mqm import is_mqm_header, read_mqm

Row = tuple[int, Sequence[str]]  # (position, cells)

SAMPLE_ROWS = 100
HEADER_SEARCH_ROWS = 20


def read_table(
    context: ImportContext, rows: Iterator[Row], is_delimited: bool = False
) -> UnitStream:
    """The table may have a header, and a title above the header."""
    rows = non_empty_rows(rows)
    first_rows = list(islice(rows, SAMPLE_ROWS))
    if not first_rows:
        return
    header_index = _find_header(context, first_rows)
    names: Sequence[str] = []
    if header_index is None:
        width = _most_common_width(first_rows)
    else:
        # A row of one cell above the header is a title. A wider row could be data, so it is listed.
        for position, cells in first_rows[:header_index]:
            if _count_filled(cells) > 1:
                yield TranslationUnit(position, " ".join(cells), skip_reason="above the header")
        _, names = first_rows[header_index]
        first_rows = first_rows[header_index + 1 :]
        width = len(names)
    if is_mqm_header(names) and not context.options.source_column:
        yield from read_mqm(context, names, chain(first_rows, rows))
        return
    sample = [cells for _, cells in first_rows]
    if header_index is None and not context.options.source_column:
        source, targets, machine = guess_unnamed_columns(context, sample, width)
    else:
        source, targets, machine = choose_columns(context, names, sample)
        width = max(width, *(i + 1 for i in (source, *targets, machine or 0)))
    skips_wide_rows = is_delimited or header_index is None
    for position, cells in chain(first_rows, rows):
        if len(cells) < width:
            cells = [*cells, *[""] * (width - len(cells))]
        if cells == names:
            yield TranslationUnit(position, cells[source], skip_reason="repeated header")
        elif len(cells) > width and skips_wide_rows and _filled_width(cells) > width:
            # An extra delimiter has shifted some cells, and it is not possible to tell which.
            yield TranslationUnit(position, " | ".join(cells), skip_reason="too many cells")
        else:
            rating = None if machine is None else Rating(translation=cells[machine].strip())
            references = [cells[i] for i in targets]
            yield TranslationUnit(position, cells[source], references, rating=rating)


def non_empty_rows(rows: Iterator[Row]) -> Iterator[Row]:
    return ((position, cells) for position, cells in rows if any(map(str.strip, cells)))


def _find_header(context: ImportContext, first_rows: Sequence[Row]) -> int | None:
    """The index of the row that names the columns."""
    options = context.options
    if options.header is False:
        return None
    rows = [cells for _, cells in first_rows[:HEADER_SEARCH_ROWS]]
    chosen_names = {
        normalize_name(choice)
        for choice in (options.source_column, *options.target_columns)
        if choice and not choice.strip().isdecimal()
    }
    for index, cells in enumerate(rows):
        if chosen_names:
            if chosen_names <= set(map(normalize_name, cells)):
                return index
        elif match_header(cells, context.direction).has_both_sides:
            return index
    # A header that names only one side must be the first row, or the first row below a title.
    below_title = next((index for index, cells in enumerate(rows) if _count_filled(cells) > 1), 0)
    for index in (below_title, 0):
        match = match_header(rows[index], context.direction)
        if match.sources or match.targets:
            return index
    return below_title if chosen_names or options.header else None


def _count_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _filled_width(cells: Sequence[str]) -> int:
    """The number of cells, not counting blank cells at the end."""
    return max(number for number, cell in enumerate(cells, 1) if cell.strip())


def _most_common_width(rows: Sequence[Row]) -> int:
    """Rows with one filled cell are ignored if possible, because they may only lack a target."""
    widths = Counter(_filled_width(cells) for _, cells in rows if _count_filled(cells) > 1)
    if not widths:
        return max(_filled_width(cells) for _, cells in rows)
    [(width, _)] = widths.most_common(1)
    return width
