"""Reads translation memories in TMX 1.1 to 1.4."""

from xml.etree.ElementTree import Element

from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.inline_codes import plain_text
from mtcore.data.readers.multilingual import Variant, select_languages
from mtcore.data.readers.xml_stream import stream_elements


def read(context: ImportContext) -> UnitStream:
    units = stream_elements(context.file, root="tmx", tags={"tu"})
    return select_languages(context, ((unit.line, _variants(unit.element)) for unit in units))


def _variants(unit: Element) -> list[Variant]:
    return [
        (variant.get("xml:lang") or variant.get("lang", ""), plain_text(variant.find("seg")))
        for variant in unit.findall("tuv")
    ]
