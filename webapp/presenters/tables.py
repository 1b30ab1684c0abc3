"""Tables of results, and the same as CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tabulate import tabulate

T = TypeVar("T")

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${character}$" for character in "<>|"},
    **{character: f"{{{character}}}" for character in "[*"},  # or they would join a row's end
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\textasciitilde{}",
    "β": r"$\beta$",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "→": r"$\to$",
}


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool = False
    note: str = ""  # a smaller line below
    trend: str = ""
    link: str = ""
    share: float | None = None  # of the column's largest value, drawn as a bar


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)


def as_latex(tables: Iterable[Table]) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    def show(cell: Cell) -> str:
        text = f"\\textbf{{{escape(cell.text)}}}" if cell.best else escape(cell.text)
        return f"{text} {{\\scriptsize {escape(cell.note)}}}" if cell.note else text

    parts = ["% Needs \\usepackage{booktabs}."]
    for table in tables:
        rows, header = [list(map(show, row)) for row in table.rows], list(map(escape, table.header))
        body = tabulate(rows, header, "latex_raw", disable_numparse=True)
        for rule in ("toprule", "midrule", "bottomrule"):
            body = re.sub(r"^\\hline$", rf"\\{rule}", body, count=1, flags=re.MULTILINE)
        caption = escape(" ".join([f"{table.caption}.", *table.notes]))
        parts.append(
            f"\\begin{{table}}\n\\centering\n{body}\n\\caption{{{caption}}}\n\\end{{table}}"
        )
    return "\n\n".join(parts) + "\n"


def as_csv(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Marked as UTF-8 for Excel, and with no text that it would run as a formula."""
    yield "\ufeff".encode()
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_inert, row))
        yield line.getvalue().encode()


def as_tsv(rows: Iterable[Sequence[str]]) -> Iterator[bytes]:
    """With no quoting, as MQM tools expect, so a tab or a line break becomes a space."""
    for row in rows:
        yield ("\t".join(_inert(re.sub(r"[\t\r\n]", " ", cell)) for cell in row) + "\n").encode()


def _inert(value: T) -> T | str:
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-=+@]|[\t\r]", value) else value
