"""Writes a segment as the content of an XML element, with its inline codes as elements."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple
from xml.sax.saxutils import escape

from mtcore.core.inline_codes import INLINE_CODE
from mtcore.data.ratings import Rating
from mtcore.data.xml_extensions import TYPE_OF_CHARACTER

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
FORBIDDEN_CHARACTER = re.compile(f"[\0{''.join(TYPE_OF_CHARACTER)}]")

# The lookahead leaves out a code whose id has a forbidden character. That one stays text.
_CODE_OR_CHARACTER = re.compile(
    f"(?=<)(?![^<>]*{FORBIDDEN_CHARACTER.pattern})(?:{INLINE_CODE.pattern})"
    f"|{FORBIDDEN_CHARACTER.pattern}"
)


class Code(NamedTuple):
    tag: Literal["g", "/g", "x", "bx", "ex"]
    id: str  # The end of a pair has the id of its start.
    number: int  # Unique in its segment, except that the two ends of a pair share one.
    type: str = ""  # Set for a code that stands for a character which XML cannot hold.


def segment_content(text: str, spell: Callable[[Code], str]) -> str:
    """`spell` gives the markup of each code. Half of a pair, without its other half, stays text."""
    if not _CODE_OR_CHARACTER.search(text):
        return escape_text(text)
    pieces: list[str | Code] = []
    open_pairs: list[tuple[int, Code]] = []  # (index in `pieces`, start of the pair)
    end = 0
    for number, match in enumerate(_CODE_OR_CHARACTER.finditer(text), 1):
        pieces.append(text[end : match.start()])
        end = match.end()
        if match[0] in TYPE_OF_CHARACTER:
            pieces.append(Code("x", f"ch{number}", number, TYPE_OF_CHARACTER[match[0]]))
        elif match["paired"] is not None:
            open_pairs.append((len(pieces), Code("g", match["paired"], number)))
            pieces.append(match[0])
        elif match["lone"] is not None:
            pieces.append(Code(_lone_tag(match[0]), match["lone"], number))
        elif open_pairs:
            start_index, start = open_pairs.pop()
            pieces[start_index] = start
            pieces.append(start._replace(tag="/g"))
        else:
            pieces.append(match[0])
    pieces.append(text[end:])
    return "".join(escape_text(p) if isinstance(p, str) else spell(p) for p in pieces)


def escape_text(text: str) -> str:
    """A parser turns a literal CR into LF, so it is written as a character reference."""
    return escape(text).replace("\r", "&#13;")


def rating_content(rating: Rating) -> str:
    """The rating as JSON, which has its own escapes for the characters that XML cannot hold."""
    text = rating.model_dump_json(exclude_defaults=True)
    return escape(FORBIDDEN_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def _lone_tag(markup: str) -> Literal["x", "bx", "ex"]:
    return "bx" if markup.startswith("<bx") else "ex" if markup.startswith("<ex") else "x"
