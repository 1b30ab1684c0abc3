"""Streams the units of an XML file. Entities are never expanded, and nothing is fetched.

Expat, not lxml's iterparse: it can refuse an entity as it is declared, and it builds nothing for
what lies between units, such as the whole document that Trados embeds in an sdlxliff.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mtcore.data import limits
from mtcore.data.input_file import Upload
from mtcore.data.readers.base import collapse

# A declaration that can be read as ASCII and says UTF-16 is left over from a conversion.
_DECLARED = re.compile(r"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf-?(?:16|32))([\w.:-]+)""", re.I)
_ROOT = re.compile(r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+<(?:[\w.-]+:)?([\w.-]+)", re.S)
# XML 1.0 forbids control characters, yet translation memories are full of them.
_CONTROLS = bytes([*range(9), 11, 12, *range(14, 32)])
_CONTROLS_TO_SPACES = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))
_CONTROL_REFERENCE = re.compile(
    rb"&#(?:x0*(?:[0-8bcef]|1[\da-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));", re.I
)
# Inline elements of TMX and XLIFF that hold the original document's markup, not text.
_CODES = {"bpt", "ept", "ph", "it", "ut", "x", "bx", "ex", "sc", "ec"}
_BREAK_TYPES = {"lb", "x-br", "x-lb", "x-tab", "xlf:lb", "xlf:pb"}
_BREAK_CODE = re.compile(r"\s*(?:<br\s*/?>|\\(?:line|tab|par|n))\s*", re.I)

Attributes = dict[str, str]


class Found(NamedTuple):
    line: int
    element: Element
    ancestors: tuple[Attributes, ...]  # outermost first


def root_name(file: Upload) -> str | None:
    match = _ROOT.match(file.sample())
    return match[1] if match else None


def find_units(file: Upload, root: str, tags: Collection[str]) -> Iterator[Found]:
    """Each element with one of `tags`, whole. Tags lose the root's prefix and keep any other."""
    declared = _DECLARED.match(file.sample())
    stream = _Stream(file, root, tags)
    rest = ""
    for chunk in file.chunks(declared[1] if declared else None):
        text = rest + chunk
        # Never cut a character reference in two.
        cut = text.rfind("&", max(len(text) - 12, 0))
        text, rest = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield from stream.feed(text)
    yield from stream.feed(rest, last=True)


def inline_text(element: Element | None) -> str:
    """What a reader of the document would see: no inline codes, and no deleted text."""
    return "" if element is None else collapse(_text(element))


def _text(element: Element) -> str:
    text = element.text or ""
    for child in element:
        if child.tag in _CODES:
            # Dropping a line break would run two words together.
            kinds = map(child.get, ("type", "ctype", "subType"))
            if _BREAK_TYPES.intersection(kinds) or _BREAK_CODE.fullmatch(child.text or ""):
                text += " "
        elif not _is_deleted(child):
            text += _text(child)
        text += child.tail or ""
    return text


def _is_deleted(element: Element) -> bool:
    """Whether this is a tracked deletion of Trados or memoQ."""
    return element.get("mtype") == "x-sdl-deleted" or element.get("mq:tctype") == "del"


class _Stream:
    def __init__(self, file: Upload, root: str, tags: Collection[str]) -> None:
        self._file, self._root, self._tags = file, root, tags
        self._prefix = ""
        self._ancestors: list[Attributes] = []
        self._found: list[Found] = []
        self._fed = 0
        # The unit being built: how many of its elements are open, and where it began.
        self._builder = TreeBuilder()
        self._open = self._line = self._byte = 0
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.specified_attributes = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def feed(self, text: str, last: bool = False) -> list[Found]:
        data = (text if self._fed else text.lstrip()).encode().translate(_CONTROLS_TO_SPACES)
        data = _CONTROL_REFERENCE.sub(b" ", data)
        self._fed += len(data)
        try:
            self._parser.Parse(data, last)
        except expat.ExpatError as error:
            cause = (
                "the file is cut short"
                if last and self._ancestors
                else expat.ErrorString(error.code)
            )
            raise self._file.error(
                f"this is not well-formed XML ({cause})", error.lineno
            ) from error
        # Expat holds an unfinished tag or comment, and the whole prolog, in memory.
        if self._open:
            held_from = self._byte
        else:
            held_from = self._parser.CurrentByteIndex if self._ancestors or self._byte else 0
        if self._fed - held_from > limits.MAX_LINE_CHARACTERS and not last:
            self._fail(f"a unit or tag is over the limit of {limits.MAX_LINE_CHARACTERS:,} bytes")
        found, self._found = self._found, []
        return found

    def _start(self, tag: str, attributes: Attributes) -> None:
        if self._prefix:
            tag = tag.removeprefix(self._prefix)
        if self._open + len(self._ancestors) > limits.MAX_XML_DEPTH:
            self._fail(f"elements are nested over {limits.MAX_XML_DEPTH} deep")
        if not self._open:
            if not self._ancestors:
                self._start_root(tag)
            if tag not in self._tags:
                self._ancestors.append(attributes)
                return
            self._line, self._byte = self._parser.CurrentLineNumber, self._parser.CurrentByteIndex
            self._builder = TreeBuilder()
            self._parser.CharacterDataHandler = self._builder.data
        self._open += 1
        self._builder.start(tag, attributes)

    def _start_root(self, tag: str) -> None:
        prefix, colon, name = tag.rpartition(":")
        if name != self._root:
            self._fail(f"the root element is <{name}>, not <{self._root}>")
        self._prefix = prefix + colon

    def _end(self, tag: str) -> None:
        if not self._open:
            self._ancestors.pop()
            return
        element = self._builder.end(tag)
        self._open -= 1
        if not self._open:
            self._parser.CharacterDataHandler = None
            self._found.append(Found(self._line, element, tuple(self._ancestors)))

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        self._fail(f"it has the entity {name!r}, and entities are never expanded; write it as text")

    def _fail(self, message: str) -> NoReturn:
        raise self._file.error(message, self._parser.CurrentLineNumber)
