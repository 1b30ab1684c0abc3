"""TSV and CSV, as scripts and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from mtcore.data import limits
from mtcore.data.readers import table
from mtcore.data.readers.base import Reading, Units
from mtcore.data.readers.headers import find_sides

_DELIMITERS = "\t,;|"
_EXCEL_HINT = re.compile(r'"?sep=([^"])"?[\t,;]*')
_SAMPLE_CHARACTERS = 4_000_000
_QUOTED_CELL = r'"(?:[^"]++|"")*+"'

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))


def read_tsv(reading: Reading) -> Units:
    return _read(reading, "\t")


def read_csv(reading: Reading) -> Units:
    return _read(reading, ",")


def _read(reading: Reading, usual: str) -> Units:
    options = reading.options
    lines = reading.file.lines()
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        if (size := size + len(line) + 1) > _SAMPLE_CHARACTERS:
            break
    hint = _EXCEL_HINT.fullmatch(sample[0]) if sample else None
    if hint:
        sample[0] = ""
    delimiter = options.delimiter or (hint[1] if hint else _find_delimiter(reading, sample, usual))
    quoting = options.quoting
    if quoting is None and delimiter == "\t":
        quoting = _is_quoted(sample, whole=size <= _SAMPLE_CHARACTERS)
        if quoting:
            reading.notes.append("Double quotes around cells were read as a spreadsheet's quoting.")
    if quoting is False:
        rows = (
            (number, line.split(delimiter)) for number, line in enumerate(chain(sample, lines), 1)
        )
        yield from table.read_rows(reading, rows, delimited=True)
    else:
        quoted = _quoted_rows(reading, chain(sample, lines), delimiter)
        yield from table.read_rows(reading, quoted, delimited=True)


def _parser(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    return csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        strict=strict,
        skipinitialspace=delimiter != " ",
    )


def _quoted_rows(reading: Reading, lines: Iterable[str], delimiter: str) -> Iterator[table.Row]:
    parser = _parser(lines, delimiter, strict=True)
    start = 1
    try:
        for cells in parser:
            yield start, cells
            start = parser.line_num + 1
    except csv.Error as error:
        raise reading.file.error(
            f"this row is not valid CSV ({str(error).partition(' - ')[0]}); close its quote, "
            "or turn quoting off to keep double quotes as text",
            start,
        ) from error


def _find_delimiter(reading: Reading, sample: list[str], usual: str) -> str:
    """The one under which a header appears, or else the one that makes rows of equal width."""
    tables: dict[str, list[list[str]]] = {}
    for delimiter in _DELIMITERS:
        rows = tables[delimiter] = []
        with suppress(csv.Error):
            for cells in islice(filter(any, _parser(sample, delimiter, False)), table.SAMPLE_ROWS):
                rows.append(cells)
    if usual == "\t" and any("\t" in line for line in sample):
        return usual
    for delimiter, rows in tables.items():
        if any(len(row) > 1 and all(find_sides(row, reading.direction)[:2]) for row in rows[:20]):
            return delimiter
    shares = {}
    for delimiter, rows in tables.items():
        widths = Counter(len(row) for row in rows if len(row) > 1)
        shares[delimiter] = max(widths.values(), default=0) / max(len(rows), 1)
    first = tables[usual][0] if tables[usual] else []
    if usual == "\t" or (len(first) == 1 and max(shares.values()) < 0.5):
        return usual
    best = [delimiter for delimiter, share in shares.items() if share == max(shares.values())]
    if len(best) > 1 and "\t" not in best:
        raise reading.file.error(
            f"its cells could be divided by {' or '.join(map(repr, best))}; choose the delimiter"
        )
    return best[0]


def _is_quoted(lines: list[str], whole: bool) -> bool:
    """Whether a spreadsheet wrote these tab-separated lines. If not, quotes are just text."""
    text = "\n".join(lines) + "\n"
    if '"' not in text:
        return False
    # A spreadsheet leaves no quote outside a quoted cell. A sample may end inside one.
    ending = "" if whole else r'(?:"(?:[^"]++|"")*+)?'
    if not re.fullmatch(rf'(?:(?:{_QUOTED_CELL}|[^"\t\r\n]*+)[\t\n])*+{ending}', text):
        return False
    quoted = [cell[1:-1] for cell in re.findall(_QUOTED_CELL, text)]
    if any("\n" in cell and "\t" in cell for cell in quoted):
        # Two stray quotes can pair up across rows, but then every line is a full row.
        widths = {line.count("\t") for line in lines if line.strip()}
        if len(widths) == 1:
            return False
    bare = re.sub(_QUOTED_CELL, "", text)
    # And it quotes for a reason: a special character, or a rule to quote all text or all commas.
    return (
        any('"' in cell or "\t" in cell or "\n" in cell for cell in quoted)
        or not any(map(str.isalpha, bare))
        or ("," not in bare and all("," in cell for cell in quoted))
    )
