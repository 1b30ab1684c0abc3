"""Writes JSON Lines, which can hold any text."""

import json
from collections.abc import Iterator, Mapping

from mtcore.data.corpus import Corpus
from mtcore.data.writers.records import records

# JSON allows these in a string, but many programs end a line at them.
_LINE_SEPARATORS = "\x85\u2028\u2029"


def write(corpus: Corpus) -> Iterator[bytes]:
    return map(json_line, records(corpus))


def json_line(record: Mapping[str, object]) -> bytes:
    line = json.dumps(record, ensure_ascii=False)
    for separator in _LINE_SEPARATORS:
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    return f"{line}\n".encode()
