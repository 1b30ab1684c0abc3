"""XLIFF 1.2 and 2, with the flavours of Trados (sdlxliff) and memoQ."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from mtcore.core.errors import InputError
from mtcore.data.readers.base import Reading, TranslationUnit, Units
from mtcore.data.readers.sides import is_reversed
from mtcore.data.readers.xml_stream import find_units, inline_text

_REJECTED = {"Rejected", "RejectedTranslation", "RejectedSignOff"}


class _Pair(NamedTuple):
    source: Element | None
    target: Element | None
    status: str | None = None


def read(reading: Reading) -> Units:
    # Each <file> has its own languages, so one XLIFF can hold several pairs of them.
    swaps: dict[tuple[str | None, str | None], bool | InputError] = {}
    for line, unit, ancestors in find_units(reading.file, "xliff", {"trans-unit", "unit"}):
        inherited = {k: v for scope in (*ancestors, unit.attrib) for k, v in scope.items()}
        target = unit.find("target")
        languages = (
            inherited.get("source-language") or inherited.get("srcLang"),
            inherited.get("target-language")
            or inherited.get("trgLang")
            or (None if target is None else target.get("xml:lang")),
        )
        if languages not in swaps:
            try:
                swaps[languages] = is_reversed(reading, *languages)
            except InputError as error:
                swaps[languages] = error
        swap = swaps[languages]
        for pair in _version_2(unit) if unit.tag == "unit" else _version_1(unit):
            texts = inline_text(pair.source), inline_text(pair.target)
            if isinstance(swap, InputError):
                yield TranslationUnit(line, texts[0], skip="other languages")
            elif inherited.get("translate") == "no":
                yield TranslationUnit(line, texts[0], skip="not to be translated")
            else:
                skip = "rejected" if pair.status in _REJECTED else None
                yield TranslationUnit(line, texts[swap], [texts[not swap]], skip)
    errors = [swap for swap in swaps.values() if isinstance(swap, InputError)]
    if errors and len(errors) == len(swaps):
        raise errors[0]


def _version_1(unit: Element) -> Iterator[_Pair]:
    target = unit.find("target")
    sources, targets = _segments(unit.find("seg-source")), _segments(target)
    status = unit.get("mq:status")
    # A tool may have translated a segmented unit as a whole.
    if not sources or (not targets and inline_text(target).strip()):
        yield _Pair(unit.find("source"), target, status)
        return
    statuses = {segment.get("id"): segment.get("conf") for segment in unit.iter("sdl:seg")}
    for name, source in sources.items():
        yield _Pair(source, targets.get(name), statuses.get(name.replace("_x0020_", " "), status))


def _segments(parent: Element | None) -> dict[str, Element]:
    marks = () if parent is None else parent.iter("mrk")
    segments = (mark for mark in marks if mark.get("mtype") == "seg")
    return {mark.get("mid", f"#{number}"): mark for number, mark in enumerate(segments)}


def _version_2(unit: Element) -> Iterator[_Pair]:
    for segment in unit.findall("segment"):
        yield _Pair(segment.find("source"), segment.find("target"))
