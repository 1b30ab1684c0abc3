"""Finds the row of a table that names its columns."""

from collections.abc import Sequence

from mtcore.data.readers.base import ImportContext
from mtcore.data.readers.column_content import Sample, are_data, column_texts, is_data
from mtcore.data.readers.columns import normalize_name
from mtcore.data.readers.headers import match_header

HEADER_SEARCH_ROWS = 20

_MAX_HEADING_CHARACTERS = 30
_MAX_HEADING_WORDS = 3
_MIN_ROWS_BELOW_HEADING = 10


def find_header(context: ImportContext, positions: Sequence[int], rows: Sample) -> int | None:
    """The header's index in `rows`, which are the table's first rows that are not empty."""
    options = context.options
    if options.header_row:
        if options.header is False:
            raise context.file.option_error(
                "it cannot have both a header row and no header; choose one"
            )
        if options.header_row not in positions:
            raise context.file.option_error(
                f"row {options.header_row} cannot be the header, because it is empty or is not "
                f"among the first {len(positions)} rows"
            )
        return positions.index(options.header_row)
    if options.header is False:
        return None
    candidates = rows[:HEADER_SEARCH_ROWS]
    for index, cells in enumerate(candidates):
        if names_both_sides(context, cells):
            return index
    for index, cells in enumerate(candidates):
        if _names_a_column_of_numbers(cells, rows[index + 1 :]):
            return index
    # A header that names only one side must be the first row, or the first row below a title.
    below_title = next((i for i, cells in enumerate(candidates) if count_filled(cells) > 1), 0)
    for index in (below_title, 0):
        match = match_header(rows[index], context.direction)
        if match.sources or match.targets:
            return index
    return below_title if _chosen_names(context) or options.header else None


def names_both_sides(context: ImportContext, cells: Sequence[str]) -> bool:
    """Whether the row has the names that the user chose, or else names that are recognised."""
    if chosen_names := _chosen_names(context):
        return chosen_names <= set(map(normalize_name, cells))
    return match_header(cells, context.direction).has_both_sides


def may_start_with_header(rows: Sample) -> bool:
    """Whether the first row of several cells has only short names, unlike the rows below it."""
    wide_rows = [cells for cells in rows if count_filled(cells) > 1]
    if len(wide_rows) <= _MIN_ROWS_BELOW_HEADING:
        return False
    first_row, *others = wide_rows
    similar_count = sum(map(_has_only_short_cells, others))
    return _has_only_names(first_row) and similar_count <= len(others) / 10


def count_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _chosen_names(context: ImportContext) -> set[str]:
    return {
        normalize_name(choice)
        for choice in (context.options.source_column, *context.options.target_columns)
        if choice and not choice.strip().isdecimal()
    }


def _has_only_short_cells(cells: Sequence[str]) -> bool:
    return all(
        len(cell) <= _MAX_HEADING_CHARACTERS and len(cell.split()) <= _MAX_HEADING_WORDS
        for cell in map(str.strip, cells)
    )


def _has_only_names(cells: Sequence[str]) -> bool:
    texts = [text for text in map(str.strip, cells) if text]
    return (
        len(texts) > 1
        and _has_only_short_cells(texts)
        and not any(text.endswith(("!", "?", "。")) or text[0].isdigit() for text in texts)
        and not all(text.endswith(".") for text in texts[1:])
    )


def _names_a_column_of_numbers(cells: Sequence[str], rows_below: Sample) -> bool:
    """Whether a name such as `Nr` stands above numbers, dates or ids, in a table of texts."""
    if len(rows_below) < 2 or not _has_only_names(cells):
        return False
    columns = [column_texts(rows_below, index) for index in range(len(cells))]

    def is_named_number_column(name: str, texts: Sequence[str]) -> bool:
        return (
            bool(name.strip())
            and not any(map(str.isdigit, name))
            and len(texts) > len(rows_below) * 0.9
            and all(is_data(text) and any(map(str.isdigit, text)) for text in texts)
        )

    text_column_count = sum(bool(texts) and not are_data(texts) for texts in columns)
    return text_column_count > 1 and any(map(is_named_number_column, cells, columns))
