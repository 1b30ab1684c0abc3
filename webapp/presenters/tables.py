"""Tables of results, and their export as CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from mtcore.data.formulas import is_formula

T = TypeVar("T")

TRAINED_ON_NOTE = "† Training optimised this metric."


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool = False
    note: str = ""  # shown in smaller type below the text
    trend: str = ""
    link: str = ""
    bar_fraction: float | None = None  # the length of a bar, relative to the longest bar


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)


def with_dagger(text: str, trained_on: bool) -> str:
    """Mark a result that training optimised, so that a note below the table can refer to it."""
    return f"{text}†" if trained_on else text


def as_csv(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Write CSV for Excel: with a byte order mark, and with formulas escaped."""
    yield "\ufeff".encode()
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_escape_formula, row))
        yield line.getvalue().encode()


def as_tsv(rows: Iterable[Sequence[str]]) -> Iterator[bytes]:
    """Write TSV with no quoting, as MQM tools expect. Tabs and line breaks become spaces."""
    for row in rows:
        yield (
            "\t".join(_escape_formula(re.sub(r"[\t\r\n]", " ", cell)) for cell in row) + "\n"
        ).encode()


def _escape_formula(value: T) -> T | str:
    return f"'{value}" if isinstance(value, str) and is_formula(value) else value
