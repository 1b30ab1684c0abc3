"""Reads translation memories in TMX 1.1 to 1.4."""

from itertools import tee
from xml.etree.ElementTree import Element

from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.inline_codes import read_tagged_text
from mtcore.data.readers.language_matching import match_languages
from mtcore.data.readers.multilingual import Variant, select_languages
from mtcore.data.readers.rated_records import find_rating
from mtcore.data.readers.whitespace import (
    collapse_indentation,
    has_irregular_whitespace,
    preserves_whitespace,
)
from mtcore.data.readers.xml_stream import StreamedElement, stream_elements


def read(context: ImportContext) -> UnitStream:
    elements, copies = tee(stream_elements(context.file, roots=["tmx"], tags={"tu"}))
    units = select_languages(context, ((unit.line, _variants(unit)) for unit in elements))
    for unit, (line, element, _) in zip(units, copies, strict=True):
        rating = find_rating(context.file, line, element, "prop", "type")
        # The rated translation is of the first variant, so it is no use in the other direction.
        if rating and _starts_with_source(context, element):
            unit = unit._replace(rating=rating)
        yield unit


def _starts_with_source(context: ImportContext, unit: Element) -> bool:
    codes = tuple(variant.get("xml:lang", "") for variant in unit.findall("tuv"))
    return bool(codes) and match_languages(context.direction, codes)[0] == codes[0]


def _variants(unit: StreamedElement) -> list[Variant]:
    variants = []
    for variant in unit.element.findall("tuv"):
        segment = variant.find("seg")
        tagged = read_tagged_text(segment)
        if segment is not None and has_irregular_whitespace(tagged.text):
            scopes = (*unit.ancestors, unit.element.attrib, variant.attrib, segment.attrib)
            # TMX says that line breaks are significant, but XML editors wrap and indent segments.
            if not preserves_whitespace(*scopes):
                tagged = tagged._replace(text=collapse_indentation(tagged.text))
        variants.append((variant.get("xml:lang") or variant.get("lang", ""), tagged))
    return variants
