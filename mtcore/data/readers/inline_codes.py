"""Extracts the plain text of an XML segment, without inline codes or deleted text."""

import re
from xml.etree.ElementTree import Element

from mtcore.data.readers.base import collapse_whitespace

# In TMX and XLIFF, these elements hold the markup of the original document.
_CODE_TAGS = {"bpt", "ept", "ph", "it", "ut", "x", "bx", "ex", "sc", "ec"}
_BREAK_TYPES = {"lb", "x-br", "x-lb", "x-tab", "xlf:lb", "xlf:pb"}
_BREAK_MARKUP = re.compile(r"\s*(?:<br\s*/?>|\\(?:line|tab|par|n))\s*", re.I)


def plain_text(element: Element | None) -> str:
    return "" if element is None else collapse_whitespace(_visible_text(element))


def _visible_text(element: Element) -> str:
    text = element.text or ""
    for child in element:
        if child.tag in _CODE_TAGS:
            # A line break becomes a space, because dropping it would join two words.
            code_types = map(child.get, ("type", "ctype", "subType"))
            if _BREAK_TYPES.intersection(code_types) or _BREAK_MARKUP.fullmatch(child.text or ""):
                text += " "
        elif not _is_tracked_deletion(child):
            text += _visible_text(child)
        text += child.tail or ""
    return text


def _is_tracked_deletion(element: Element) -> bool:
    """Trados and memoQ each have their own attribute for this."""
    return element.get("mtype") == "x-sdl-deleted" or element.get("mq:tctype") == "del"
