"""MessageFormat's arguments that have branches, such as `{n, plural, one {…} other {…}}`."""

from typing import NamedTuple

import regex

_HEADER = r"\{\s*(?P<variable>[\w.]+)\s*,\s*(?P<type>plural|selectordinal|select|choice)\s*,"
_BRACES = r"(?P<braces>\{(?:[^{}]++|(?&braces))*+\})"
ARGUMENT = rf"{_HEADER}(?:[^{{}}]++|{_BRACES})*+\}}"

MAX_DEPTH = 8  # the branches of an argument that is nested more deeply are not read

ARGUMENT_PATTERN = regex.compile(ARGUMENT)
_HEADER_PATTERN = regex.compile(_HEADER)
_BRACES_PATTERN = regex.compile(_BRACES)
# Java's `{0,choice,0#no files|1<{0} files}`
_CHOICE = regex.compile(rf"(?P<selector>[-\d.∞]++ *[#<≤])(?P<message>(?:[^{{}}|]++|{_BRACES})*+)")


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
    name = f"{{{header['variable']}, {header['type']},"
    position = header.end()
    if header["type"] == "choice":
        choices = _CHOICE.finditer(text, position)
        branches = [Branch(choice["selector"], *choice.span("message")) for choice in choices]
        return Argument(name, False, branches)
    branches = []
    for message in _BRACES_PATTERN.finditer(text, position):
        *_, selector = ["", *text[position : message.start()].split()]  # `offset:1` can come first
        branches.append(Branch(selector, message.start() + 1, message.end() - 1))
        position = message.end()
    return Argument(name, header["type"] != "select", branches)
