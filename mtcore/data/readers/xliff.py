"""Reads XLIFF 1.2 and 2, including the variants that Trados (sdlxliff) and memoQ write."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple
from xml.etree.ElementTree import Element

from mtcore.core.errors import InputError
from mtcore.core.languages import standardize_language
from mtcore.data import limits
from mtcore.data.input_file import InputFile
from mtcore.data.ratings import Rating
from mtcore.data.readers import keys
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.inline_codes import TaggedText, read_tagged_text, spell_codes
from mtcore.data.readers.language_matching import is_language_code, is_reversed
from mtcore.data.readers.rated_records import find_rating
from mtcore.data.readers.whitespace import collapse_whitespace, preserves_whitespace
from mtcore.data.readers.xml_stream import Attributes, stream_elements
from mtcore.data.xml_extensions import REFERENCE_TYPE

_REJECTED_STATUSES = {"Rejected", "RejectedTranslation", "RejectedSignOff"}
# A target in one of these states is a copy of the source, or a suggestion that nobody accepted.
# XLIFF 2's default state is `initial`, but many tools write no state, so it counts only if written.
_UNTRANSLATED_STATES = {"new", "needs-translation", "needs-l10n", "initial"}

_LanguageCodes = tuple[str | None, str | None]  # (source, target)


class _SegmentPair(NamedTuple):
    source: TaggedText
    target: TaggedText
    status: str | None = None  # Trados's or memoQ's.
    state: str | None = None  # XLIFF's own.


class _Segment(NamedTuple):
    line: int
    key: str
    languages: _LanguageCodes
    source: TaggedText
    target: TaggedText
    skip_reason: str | None
    no_target_reason: str | None  # Why the target is not a translation.
    # Only a file that was downloaded from Errata has these.
    more_targets: list[TaggedText]
    rating: Rating | None


def read(context: ImportContext) -> UnitStream:
    if len(context.files) > 1:
        return _read_joined(context)
    if not context.options.format and _sources_are_keys(_sample(context.file)):
        raise keys.lone_keyed_file_error(
            context.file, "choose the format xliff if its sources are real texts"
        )
    return _read_bilingual(context)


def is_monolingual(file: InputFile) -> bool:
    """Whether the file holds only one language, and so can be joined with its translation."""
    sample = _sample(file)
    return _sources_are_keys(sample) or all(
        not segment.target.text.strip() or _are_equal(*segment.languages) for segment in sample
    )


def _read_bilingual(context: ImportContext) -> UnitStream:
    # Each <file> declares its own languages, so one document can hold several language pairs.
    swap_sides: dict[_LanguageCodes, bool] = {}
    mismatches: dict[_LanguageCodes, InputError] = {}
    for segment in _read_segments(context.file):
        line, _, languages, source, target, skip_reason, no_target_reason, more, rating = segment
        if languages not in swap_sides and languages not in mismatches:
            try:
                swap_sides[languages] = is_reversed(context, *languages)
            except InputError as error:
                mismatches[languages] = error
        if languages in mismatches:
            skip_reason = "other languages"
        elif swap_sides[languages]:
            source, target, more, rating = target, source, [], None
            skip_reason = skip_reason or no_target_reason
        is_left_out = no_target_reason and target.text.strip()
        references = [] if is_left_out else [spell_codes(t, source) for t in (target, *more)]
        source_text = spell_codes(source, source)
        yield TranslationUnit(line, source_text, references, skip_reason, rating, no_target_reason)
    if mismatches and not swap_sides:
        raise next(iter(mismatches.values()))


def _read_joined(context: ImportContext) -> UnitStream:
    if not is_monolingual(context.file):
        raise keys.bilingual_file_error(context.file)
    has_key_sources = _sources_are_keys(_sample(context.file))
    texts = [
        _read_keyed_texts(file, language, has_key_sources, is_source=file is context.file)
        for file, language in keys.expected_languages(context)
    ]
    return keys.join_by_key(context, texts)


def _read_keyed_texts(
    file: InputFile, language: str, has_key_sources: bool, is_source: bool
) -> Iterator[keys.KeyedText]:
    """A file of one language has its texts in the targets, or in the sources if it has none."""
    has_targets = any(
        segment.target.text or segment.languages[1] not in (None, segment.languages[0])
        for segment in _sample(file)
    )
    checked_languages = set()
    for segment in _read_segments(file, limits.MAX_LOADED_BYTES):
        source_language, target_language = segment.languages
        text, declared = segment.target, target_language
        no_text_reason = segment.no_target_reason
        is_untranslated = no_text_reason or not text.text.strip()
        can_use_source = is_source or not has_targets
        if is_untranslated and can_use_source and not has_key_sources:
            text, declared, no_text_reason = segment.source, source_language, None
        if declared not in checked_languages:
            keys.check_declared_language(file, declared, language)
            checked_languages.add(declared)
        key = segment.source.text.strip() if has_key_sources else segment.key
        yield keys.KeyedText(segment.line, key, text, segment.skip_reason or no_text_reason)


def _sample(file: InputFile) -> list[_Segment]:
    with closing(_read_segments(file)) as segments:
        return list(islice(segments, keys.KEY_SAMPLE_SIZE))


def _sources_are_keys(sample: list[_Segment]) -> bool:
    return keys.sources_are_keys(
        (segment.source.text, segment.target.text) for segment in sample if not segment.skip_reason
    )


def _are_equal(code: str | None, other_code: str | None) -> bool:
    codes = [standardize_language(str(c)) for c in (code, other_code) if is_language_code(c)]
    return len(codes) == 2 and codes[0] == codes[1]


def _read_segments(file: InputFile, limit: int | None = None) -> Generator[_Segment, None, None]:
    for line, unit, ancestors in stream_elements(file, ["xliff"], {"trans-unit", "unit"}, limit):
        attributes = {
            name: value for scope in (*ancestors, unit.attrib) for name, value in scope.items()
        }
        languages = _declared_languages(unit, attributes)
        read_pairs = _xliff_2_pairs if unit.tag == "unit" else _xliff_1_pairs
        pairs = list(read_pairs(unit, attributes))
        # Segments can be matched with another file's only if its unit has as many.
        key = f"{unit.get('resname') or unit.get('name') or unit.get('id')}/{len(pairs)}"
        more_targets = [
            _read_text(alternative.find("target"), attributes)
            for alternative in unit.findall("alt-trans")
            if alternative.get("alttranstype") == REFERENCE_TYPE and len(pairs) == 1
        ]
        rating = find_rating(file, line, unit, "context", "context-type")
        for source, target, status, state in pairs:
            skip_reason = "rejected" if status in _REJECTED_STATUSES else None
            if attributes.get("translate") == "no":
                skip_reason = "not to be translated"
            no_target_reason = f"state {state}" if state in _UNTRANSLATED_STATES else None
            yield _Segment(
                line,
                key,
                languages,
                source,
                target,
                skip_reason,
                no_target_reason,
                more_targets,
                rating,
            )


def _declared_languages(unit: Element, attributes: Attributes) -> _LanguageCodes:
    source = attributes.get("source-language") or attributes.get("srcLang")
    target = attributes.get("target-language") or attributes.get("trgLang")
    if not target:
        target_element = unit.find("target")
        target = None if target_element is None else target_element.get("xml:lang")
    return source, target


def _read_text(element: Element | None, *ancestors: Attributes) -> TaggedText:
    tagged = read_tagged_text(element)
    if element is None or preserves_whitespace(*ancestors, element.attrib):
        return tagged
    return TaggedText(collapse_whitespace(tagged.text), tagged.codes)


def _xliff_1_pairs(unit: Element, attributes: Attributes) -> Iterator[_SegmentPair]:
    target = unit.find("target")
    whole_target = _read_text(target, attributes)
    source_segments = _segments_by_id(unit.find("seg-source"), attributes)
    target_segments = _segments_by_id(target, attributes)
    unit_status = unit.get("mq:status")
    # Some tools approve a translation and leave its state as it was.
    state = None if target is None or unit.get("approved") == "yes" else target.get("state")
    # A tool may have translated a segmented unit as a whole.
    if not source_segments or (not target_segments and whole_target.text.strip()):
        source = _read_text(unit.find("source"), attributes)
        yield _SegmentPair(source, whole_target, unit_status, state)
        return
    statuses = {segment.get("id"): segment.get("conf") for segment in unit.iter("sdl:seg")}
    for segment_id, source in source_segments.items():
        status = statuses.get(segment_id.replace("_x0020_", " "), unit_status)
        yield _SegmentPair(source, target_segments.get(segment_id, TaggedText()), status, state)


def _segments_by_id(parent: Element | None, attributes: Attributes) -> dict[str, TaggedText]:
    if parent is None:
        return {}
    segments = (marker for marker in parent.iter("mrk") if marker.get("mtype") == "seg")
    return {
        segment.get("mid", f"#{index}"): _read_text(segment, attributes, parent.attrib)
        for index, segment in enumerate(segments)
    }


def _xliff_2_pairs(unit: Element, attributes: Attributes) -> Iterator[_SegmentPair]:
    for segment in unit.findall("segment"):
        source, target = (
            _read_text(segment.find(tag), attributes, segment.attrib)
            for tag in ("source", "target")
        )
        yield _SegmentPair(source, target, state=segment.get("state"))
