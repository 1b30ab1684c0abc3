"""Reads translation memories in TMX 1.1 to 1.4."""

from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.inline_codes import read_tagged_text
from mtcore.data.readers.multilingual import Variant, select_languages
from mtcore.data.readers.whitespace import (
    collapse_indentation,
    has_irregular_whitespace,
    preserves_whitespace,
)
from mtcore.data.readers.xml_stream import StreamedElement, stream_elements


def read(context: ImportContext) -> UnitStream:
    units = stream_elements(context.file, roots=["tmx"], tags={"tu"})
    return select_languages(context, ((unit.line, _variants(unit)) for unit in units))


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
