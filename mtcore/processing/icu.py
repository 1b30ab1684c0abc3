"""ICU MessageFormat's plural and select arguments, such as `{n, plural, one {…} other {…}}`."""

from typing import NamedTuple

import regex

_HEADER = r"\{\s*(?P<variable>\w+)\s*,\s*(?P<type>plural|selectordinal|select)\s*,"
_BRACES = r"(?P<braces>\{(?:[^{}]++|(?&braces))*+\})"
ARGUMENT = rf"{_HEADER}(?:[^{{}}]++|{_BRACES})*+\}}"

_HEADER_PATTERN = regex.compile(_HEADER)
_BRACES_PATTERN = regex.compile(_BRACES)


class Branch(NamedTuple):
    selector: str  # such as `one` or `=0`
    start: int  # the offsets of its message in the argument, without the braces
    end: int


class Argument(NamedTuple):
    header: str  # such as `{n, plural,`, with standard spacing
    is_plural: bool  # if so, `#` in a branch stands for the number
    branches: list[Branch]


def parse_argument(text: str) -> Argument:
    """`text` must match `ARGUMENT`."""
    header = _HEADER_PATTERN.match(text)
    assert header
    branches = []
    position = header.end()
    for message in _BRACES_PATTERN.finditer(text, position):
        *_, selector = ["", *text[position : message.start()].split()]  # `offset:1` can come first
        branches.append(Branch(selector, message.start() + 1, message.end() - 1))
        position = message.end()
    is_plural = header["type"] != "select"
    return Argument(f"{{{header['variable']}, {header['type']},", is_plural, branches)
