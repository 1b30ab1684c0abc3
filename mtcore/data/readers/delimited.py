"""Reads TSV and CSV files, as scripts and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING

from mtcore.data import limits
from mtcore.data.formulas import unescape_formula
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.header_row import HEADER_SEARCH_ROWS
from mtcore.data.readers.headers import match_header
from mtcore.data.readers.table import SAMPLE_ROWS, Row, read_table
from mtcore.data.writers.tsv import is_own_header

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = "\t,;|"
_EXCEL_SEP_LINE = re.compile(r'"?sep=([^"])"?[\t,;]*')
_SAMPLE_CHARACTERS = 4_000_000
_UNCLOSED_CELL = r'"(?:[^"]++|"")*+'
_QUOTED_CELL = _UNCLOSED_CELL + '"'

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))


def read_tsv(context: ImportContext) -> UnitStream:
    return _read_delimited(context, default_delimiter="\t")


def read_csv(context: ImportContext) -> UnitStream:
    return _read_delimited(context, default_delimiter=",")


def _read_delimited(context: ImportContext, default_delimiter: str) -> UnitStream:
    lines = context.file.lines()
    sample = []
    sample_characters = 0
    for line in lines:
        sample.append(line)
        sample_characters += len(line) + 1
        if sample_characters > _SAMPLE_CHARACTERS:
            break
    delimiter = context.options.delimiter
    if sample and (sep_line := _EXCEL_SEP_LINE.fullmatch(sample[0])):
        sample[0] = ""  # The line stays, so that line numbers are right.
        delimiter = delimiter or sep_line[1]
    delimiter = delimiter or _detect_delimiter(context, sample, default_delimiter)
    quoting = context.options.quoting
    is_own_file = bool(sample) and is_own_header(sample[0])
    if quoting is None and delimiter == "\t" and not is_own_file:
        quoting = _is_quoted_tsv(sample, is_whole_file=sample_characters <= _SAMPLE_CHARACTERS)
        if quoting:
            context.notes.append("Double quotes around cells were read as a spreadsheet's quoting.")
    all_lines = chain(sample, lines)
    rows: Iterator[Row]
    if quoting is False:
        rows = ((number, line.split(delimiter)) for number, line in enumerate(all_lines, 1))
    else:
        rows = _parse_quoted_rows(context, all_lines, delimiter)
    if is_own_file:
        rows = ((number, list(map(unescape_formula, cells))) for number, cells in rows)
    yield from read_table(context, rows, is_delimited=True)


def _csv_reader(lines: Iterable[str], delimiter: str, *, strict: bool) -> "Reader":
    return csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        strict=strict,
        skipinitialspace=delimiter != " ",
    )


def _parse_quoted_rows(
    context: ImportContext, lines: Iterable[str], delimiter: str
) -> Iterator[Row]:
    reader = _csv_reader(lines, delimiter, strict=True)
    first_line = 1
    try:
        for cells in reader:
            yield first_line, cells
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise context.file.option_error(
            f"this row is not valid CSV ({str(error).partition(' - ')[0]}); close its quote, "
            "or turn quoting off to keep double quotes as text",
            first_line,
        ) from error


def _detect_delimiter(context: ImportContext, sample: list[str], default: str) -> str:
    """Prefers a delimiter that reveals a header, and then one that gives rows of equal width."""
    if default == "\t" and any("\t" in line for line in sample):
        return default
    tables = {delimiter: _parse_sample(sample, delimiter) for delimiter in _DELIMITERS}
    for delimiter, rows in tables.items():
        for cells in rows[:HEADER_SEARCH_ROWS]:
            if len(cells) > 1 and match_header(cells, context.direction).has_both_sides:
                return delimiter
    consistency = {delimiter: _width_consistency(rows) for delimiter, rows in tables.items()}
    best_consistency = max(consistency.values())
    starts_with_one_cell = bool(tables[default]) and len(tables[default][0]) == 1
    if default == "\t" or (starts_with_one_cell and best_consistency < 0.5):
        return default
    best = [delimiter for delimiter in _DELIMITERS if consistency[delimiter] == best_consistency]
    if len(best) > 1 and "\t" not in best:
        raise context.file.option_error(
            f"its cells could be separated by {' or '.join(map(repr, best))}; choose the delimiter"
        )
    return best[0]


def _parse_sample(sample: list[str], delimiter: str) -> list[list[str]]:
    """The first rows that are not empty, up to the first error."""
    rows = []
    with suppress(csv.Error):
        for cells in islice(filter(any, _csv_reader(sample, delimiter, strict=False)), SAMPLE_ROWS):
            rows.append(cells)
    return rows


def _width_consistency(rows: list[list[str]]) -> float:
    """The fraction of the rows that have the most common width. Rows of one cell never count."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _is_quoted_tsv(lines: list[str], is_whole_file: bool) -> bool:
    """Whether a spreadsheet wrote these tab-separated lines. If not, quotes are ordinary text."""
    text = "\n".join(lines) + "\n"
    if '"' not in text:
        return False
    # A spreadsheet writes no quote outside a quoted cell. A sample may end inside such a cell.
    ending = "" if is_whole_file else f"(?:{_UNCLOSED_CELL})?"
    if not re.fullmatch(rf'(?:(?:{_QUOTED_CELL}|[^"\t\r\n]*+)[\t\n])*+{ending}', text):
        return False
    quoted_cells = [cell[1:-1] for cell in re.findall(_QUOTED_CELL, text)]
    if any("\n" in cell and "\t" in cell for cell in quoted_cells):
        # Two unrelated quotes in different rows look like one cell. Then every line is a full row.
        tab_counts = {line.count("\t") for line in lines if line.strip()}
        if len(tab_counts) == 1:
            return False
    unquoted_text = re.sub(_QUOTED_CELL, "", text)
    # A spreadsheet quotes cells with special characters, or all text, or all cells with a comma.
    return (
        any('"' in cell or "\t" in cell or "\n" in cell for cell in quoted_cells)
        or not any(map(str.isalpha, unquoted_text))
        or ("," not in unquoted_text and all("," in cell for cell in quoted_cells))
    )
