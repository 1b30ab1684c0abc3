"""Plain text, a segment a line: sources alone, or with aligned files of references."""

from itertools import zip_longest

from mtcore.core.errors import InputError
from mtcore.data.readers.base import Reading, TranslationUnit, Units


def read(reading: Reading) -> Units:
    rows = enumerate(zip_longest(*(file.lines() for file in reading.files)), 1)
    used = 0  # blank lines after the last text are no units, and need no partner
    for number, lines in rows:
        if not any(line and not line.isspace() for line in lines):
            continue
        if None in lines:
            counts = [f"{file.name} has {sum(1 for _ in file.lines())}" for file in reading.files]
            raise InputError(f"aligned files need the same number of lines: {', '.join(counts)}")
        for blank in range(used + 1, number):
            yield TranslationUnit(blank, "")
        used = number
        yield TranslationUnit(number, lines[0], lines[1:])
