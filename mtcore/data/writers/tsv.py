"""Writes TSV as a spreadsheet reads it: with a byte-order mark, quoting, and escaped formulas."""

import re
from collections.abc import Iterator

from mtcore.data.corpus import Corpus
from mtcore.data.formulas import escape_formula
from mtcore.data.writers.records import refuse_nul, table

# A spreadsheet may also split at commas and semicolons, and what follows one could be a formula.
_NEEDS_QUOTES = re.compile(r'["\t\r\n]|[,;]\s*[-=+@]')
# Other programs quote all of a header's names or none, so this start identifies our own files.
_OWN_HEADER = re.compile(r'"source"\t[^"]+')


def write(corpus: Corpus) -> Iterator[bytes]:
    refuse_nul(corpus, "TSV")
    return _lines(corpus)


def is_own_header(line: str) -> bool:
    """Whether `write` wrote this first line. If so, cells are quoted and formulas are escaped."""
    return bool(_OWN_HEADER.fullmatch(line))


def _lines(corpus: Corpus) -> Iterator[bytes]:
    rows = table(corpus)
    first_name, *other_names = next(rows)
    yield ("\t".join([f'"{first_name}"', *other_names]) + "\n").encode("utf-8-sig")
    for cells in rows:
        yield ("\t".join(_quote(escape_formula(cell)) for cell in cells) + "\n").encode()


def _quote(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
