"""Reads XLIFF 1.2 and 2, including the variants that Trados (sdlxliff) and memoQ write."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from mtcore.core.errors import InputError
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.inline_codes import plain_text
from mtcore.data.readers.language_matching import is_reversed
from mtcore.data.readers.xml_stream import Attributes, stream_elements

_REJECTED_STATUSES = {"Rejected", "RejectedTranslation", "RejectedSignOff"}

_LanguageCodes = tuple[str | None, str | None]  # (source, target)


class _SegmentPair(NamedTuple):
    source: Element | None
    target: Element | None
    status: str | None = None


def read(context: ImportContext) -> UnitStream:
    # Each <file> declares its own languages, so one document can hold several language pairs.
    swap_sides: dict[_LanguageCodes, bool] = {}
    mismatches: dict[_LanguageCodes, InputError] = {}
    units = stream_elements(context.file, root="xliff", tags={"trans-unit", "unit"})
    for line, unit, ancestors in units:
        attributes = {
            name: value for scope in (*ancestors, unit.attrib) for name, value in scope.items()
        }
        languages = _declared_languages(unit, attributes)
        if languages not in swap_sides and languages not in mismatches:
            try:
                swap_sides[languages] = is_reversed(context, *languages)
            except InputError as error:
                mismatches[languages] = error
        for pair in _xliff_2_pairs(unit) if unit.tag == "unit" else _xliff_1_pairs(unit):
            source = plain_text(pair.source)
            if languages in mismatches:
                yield TranslationUnit(line, source, skip_reason="other languages")
            elif attributes.get("translate") == "no":
                yield TranslationUnit(line, source, skip_reason="not to be translated")
            else:
                target = plain_text(pair.target)
                if swap_sides[languages]:
                    source, target = target, source
                skip_reason = "rejected" if pair.status in _REJECTED_STATUSES else None
                yield TranslationUnit(line, source, [target], skip_reason)
    if mismatches and not swap_sides:
        raise next(iter(mismatches.values()))


def _declared_languages(unit: Element, attributes: Attributes) -> _LanguageCodes:
    source = attributes.get("source-language") or attributes.get("srcLang")
    target = attributes.get("target-language") or attributes.get("trgLang")
    if not target:
        target_element = unit.find("target")
        target = None if target_element is None else target_element.get("xml:lang")
    return source, target


def _xliff_1_pairs(unit: Element) -> Iterator[_SegmentPair]:
    target = unit.find("target")
    source_segments = _segments_by_id(unit.find("seg-source"))
    target_segments = _segments_by_id(target)
    unit_status = unit.get("mq:status")
    # A tool may have translated a segmented unit as a whole.
    if not source_segments or (not target_segments and plain_text(target).strip()):
        yield _SegmentPair(unit.find("source"), target, unit_status)
        return
    statuses = {segment.get("id"): segment.get("conf") for segment in unit.iter("sdl:seg")}
    for segment_id, source in source_segments.items():
        status = statuses.get(segment_id.replace("_x0020_", " "), unit_status)
        yield _SegmentPair(source, target_segments.get(segment_id), status)


def _segments_by_id(parent: Element | None) -> dict[str, Element]:
    markers = () if parent is None else parent.iter("mrk")
    segments = (marker for marker in markers if marker.get("mtype") == "seg")
    return {segment.get("mid", f"#{index}"): segment for index, segment in enumerate(segments)}


def _xliff_2_pairs(unit: Element) -> Iterator[_SegmentPair]:
    for segment in unit.findall("segment"):
        yield _SegmentPair(segment.find("source"), segment.find("target"))
