"""Streams selected elements of an XML file. Entities are never expanded, and nothing is fetched.

This uses Expat instead of lxml's iterparse. Expat can refuse an entity at its declaration. It also
builds nothing for the other elements, such as the whole document that Trados embeds in an sdlxliff.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mtcore.data import limits
from mtcore.data.input_file import InputFile

# A declared UTF-16 or UTF-32 is ignored. Editors often convert a file and keep its declaration.
_DECLARED_ENCODING = re.compile(
    r"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf-?(?:16|32))([\w.:-]+)""", re.I
)
_ROOT_TAG = re.compile(
    r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+<(?:[\w.-]+:)?([\w.-]+)", re.S
)
# XML 1.0 forbids control characters, but translation memories often contain them.
_CONTROLS = bytes([*range(9), 11, 12, *range(14, 32)])
_CONTROLS_TO_SPACES = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))
_CONTROL_REFERENCE = re.compile(
    rb"&#(?:x0*(?:[0-8bcef]|1[\da-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));", re.I
)
_MAX_REFERENCE_CHARACTERS = 12

Attributes = dict[str, str]


class StreamedElement(NamedTuple):
    line: int
    element: Element
    ancestors: tuple[Attributes, ...]  # The root is first.


def root_tag(file: InputFile) -> str | None:
    match = _ROOT_TAG.match(file.head())
    return match[1] if match else None


def stream_elements(
    file: InputFile, roots: Sequence[str], tags: Collection[str], limit: int | None = None
) -> Iterator[StreamedElement]:
    """Yields each element that has one of `tags`, with its children.

    The root's namespace prefix is removed from all tags. Any other prefix is kept.
    """
    declared = _DECLARED_ENCODING.match(file.head())
    parser = _ElementParser(file, roots, tags)
    pending = ""
    for chunk in file.chunks(declared[1] if declared else None, limit):
        text = pending + chunk
        # A character reference at the end may be incomplete, so it waits for the next chunk.
        cut = text.rfind("&", max(len(text) - _MAX_REFERENCE_CHARACTERS, 0))
        if cut < 0:
            cut = len(text)
        pending = text[cut:]
        yield from parser.feed(text[:cut])
    yield from parser.feed(pending, is_final=True)


class _ElementParser:
    def __init__(self, file: InputFile, roots: Sequence[str], tags: Collection[str]) -> None:
        self._file = file
        self._roots = roots
        self._tags = tags
        self._root_prefix = ""
        self._ancestors: list[Attributes] = []
        self._completed: list[StreamedElement] = []
        self._bytes_fed = 0
        # The element that is being built. Between elements, the depth is 0.
        self._builder = TreeBuilder()
        self._depth = 0
        self._start_line = 0
        self._start_byte = 0
        self._expat = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.specified_attributes = True
        parser.StartElementHandler = self._on_start
        parser.EndElementHandler = self._on_end
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def feed(self, text: str, is_final: bool = False) -> list[StreamedElement]:
        """Returns the elements that this text completes."""
        data = (text if self._bytes_fed else text.lstrip()).encode().translate(_CONTROLS_TO_SPACES)
        data = _CONTROL_REFERENCE.sub(b" ", data)
        self._bytes_fed += len(data)
        try:
            self._expat.Parse(data, is_final)
        except expat.ExpatError as error:
            is_truncated = is_final and self._ancestors
            cause = "the file is truncated" if is_truncated else expat.ErrorString(error.code)
            raise self._file.error(
                f"this is not well-formed XML ({cause})", error.lineno
            ) from error
        if self._bytes_in_memory() > limits.MAX_LINE_CHARACTERS and not is_final:
            self._fail(f"a unit or tag is over the limit of {limits.MAX_LINE_CHARACTERS:,} bytes")
        completed = self._completed
        self._completed = []
        return completed

    def _bytes_in_memory(self) -> int:
        if self._depth:
            return self._bytes_fed - self._start_byte
        # Expat keeps an unfinished tag or comment in memory, and also the whole prolog.
        if self._ancestors or self._start_byte:
            return self._bytes_fed - self._expat.CurrentByteIndex
        return self._bytes_fed

    def _on_start(self, tag: str, attributes: Attributes) -> None:
        if self._root_prefix:
            tag = tag.removeprefix(self._root_prefix)
        if self._depth + len(self._ancestors) > limits.MAX_XML_DEPTH:
            self._fail(f"elements are nested over {limits.MAX_XML_DEPTH} levels deep")
        if not self._depth:
            if not self._ancestors:
                self._on_root(tag)
            if tag not in self._tags:
                self._ancestors.append(attributes)
                return
            self._start_line = self._expat.CurrentLineNumber
            self._start_byte = self._expat.CurrentByteIndex
            self._builder = TreeBuilder()
            self._expat.CharacterDataHandler = self._builder.data
        self._depth += 1
        self._builder.start(tag, attributes)

    def _on_root(self, tag: str) -> None:
        prefix, colon, name = tag.rpartition(":")
        if name not in self._roots:
            self._fail(f"the root element is <{name}>, not <{self._roots[0]}>")
        self._root_prefix = prefix + colon

    def _on_end(self, tag: str) -> None:
        if not self._depth:
            self._ancestors.pop()
            return
        element = self._builder.end(tag)
        self._depth -= 1
        if not self._depth:
            self._expat.CharacterDataHandler = None
            ancestors = tuple(self._ancestors)
            self._completed.append(StreamedElement(self._start_line, element, ancestors))

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        self._fail(f"it has the entity {name!r}, and entities are never expanded; write it as text")

    def _fail(self, message: str) -> NoReturn:
        raise self._file.error(message, self._expat.CurrentLineNumber)
