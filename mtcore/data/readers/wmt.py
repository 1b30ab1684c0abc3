"""The XML in which WMT has published its test sets since 2021. System outputs are ignored."""

from collections.abc import Iterator

from mtcore.data.readers.base import Reading, Units
from mtcore.data.readers.multilingual import Variants, pick_languages
from mtcore.data.readers.xml_stream import find_units, inline_text


def read(reading: Reading) -> Units:
    return pick_languages(reading, _segments(reading))


def _segments(reading: Reading) -> Iterator[tuple[int, Variants]]:
    # A document is its <src>, then the others. Taken whole, its <hyp>s could pass the size limit.
    document: object = None
    segments: dict[str, tuple[int, list[tuple[str, str]]]] = {}
    for line, part, ancestors in find_units(reading.file, "dataset", {"src", "ref"}):
        if ancestors[-1] is not document:
            yield from segments.values()
            document, segments = ancestors[-1], {}
        seen = set()
        for number, segment in enumerate(part.iter("seg"), 1):
            name = segment.get("id", str(number))
            if name in seen:
                raise reading.file.error(f"two segments of a document have the id {name!r}", line)
            seen.add(name)
            _, variants = segments.setdefault(name, (line, []))
            variants.append((part.get("lang", ""), inline_text(segment)))
    yield from segments.values()
