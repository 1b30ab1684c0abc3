"""Translation memories: TMX 1.1 to 1.4."""

from xml.etree.ElementTree import Element

from mtcore.data.readers.base import Reading, Units
from mtcore.data.readers.multilingual import Variants, pick_languages
from mtcore.data.readers.xml_stream import find_units, inline_text


def read(reading: Reading) -> Units:
    units = find_units(reading.file, "tmx", {"tu"})
    return pick_languages(reading, ((unit.line, _variants(unit.element)) for unit in units))


def _variants(unit: Element) -> Variants:
    return [
        (variant.get("xml:lang") or variant.get("lang", ""), inline_text(variant.find("seg")))
        for variant in unit.findall("tuv")
    ]
