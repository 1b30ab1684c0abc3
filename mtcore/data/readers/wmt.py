"""Reads the XML format of WMT's test sets since 2021. System outputs are ignored."""

from collections.abc import Iterator

from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.inline_codes import TaggedText
from mtcore.data.readers.multilingual import MultilingualUnit, Variant, select_languages
from mtcore.data.readers.whitespace import collapse_whitespace
from mtcore.data.readers.xml_stream import Attributes, stream_elements


def read(context: ImportContext) -> UnitStream:
    return select_languages(context, _read_segments(context))


def _read_segments(context: ImportContext) -> Iterator[MultilingualUnit]:
    # <src> and <ref> are read separately. With its <hyp>s, a <doc> could exceed the size limit.
    sides = stream_elements(context.file, roots=["dataset"], tags={"src", "ref"})
    document: Attributes | None = None
    segments: dict[str, tuple[int, list[Variant]]] = {}
    for line, side, ancestors in sides:
        if ancestors[-1] is not document:
            yield from segments.values()
            document = ancestors[-1]
            segments = {}
        seen_ids = set()
        for number, segment in enumerate(side.iter("seg"), 1):
            segment_id = segment.get("id", str(number))
            if segment_id in seen_ids:
                raise context.file.error(
                    f"two segments of a document have the id {segment_id!r}", line
                )
            seen_ids.add(segment_id)
            _, variants = segments.setdefault(segment_id, (line, []))
            text = collapse_whitespace("".join(segment.itertext()))
            variants.append((side.get("lang", ""), TaggedText(text)))
    yield from segments.values()
