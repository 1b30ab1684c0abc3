"""Reads plain text with one segment per line: sources alone, or with aligned reference files."""

from itertools import zip_longest

from mtcore.core.errors import InputError
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream


def read(context: ImportContext) -> UnitStream:
    rows = enumerate(zip_longest(*(file.lines() for file in context.files)), 1)
    # Blank lines are yielded only when text follows them, so files may end with any number.
    last_text_line = 0
    for number, lines in rows:
        if not any(line and not line.isspace() for line in lines):
            continue
        if None in lines:
            counts = [f"{file.name} has {sum(1 for _ in file.lines())}" for file in context.files]
            raise InputError(f"aligned files need the same number of lines: {', '.join(counts)}")
        for blank_line in range(last_text_line + 1, number):
            yield TranslationUnit(blank_line, "")
        last_text_line = number
        yield TranslationUnit(number, lines[0], lines[1:])
