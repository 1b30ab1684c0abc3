"""Selects the dataset's two languages from the multilingual units of TMX, TBX and WMT XML."""

from collections.abc import Iterable, Sequence

from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.inline_codes import TaggedText, spell_codes
from mtcore.data.readers.language_matching import language_mismatch_error, match_languages

_MAX_CODES_IN_MESSAGE = 30
_NO_TEXT = TaggedText()

Variant = tuple[str, TaggedText]  # (language code, text)
MultilingualUnit = tuple[int, Sequence[Variant]]  # (position, variants)


def select_languages(context: ImportContext, units: Iterable[MultilingualUnit]) -> UnitStream:
    """If a unit has several texts in the target language, each becomes a reference."""
    seen_codes: set[str] = set()
    has_source = has_target = False
    for position, variants in units:
        codes = tuple([code for code, _ in variants])
        source_code, target_code = match_languages(context.direction, codes)
        has_source = has_source or source_code is not None
        has_target = has_target or target_code is not None
        if not (has_source and has_target) and len(seen_codes) < _MAX_CODES_IN_MESSAGE:
            seen_codes.update(codes)
        if variants and source_code is None and target_code is None:
            _, first_text = variants[0]
            excerpt = spell_codes(first_text, first_text)
            yield TranslationUnit(position, excerpt, skip_reason="other languages")
        else:
            source = _NO_TEXT if source_code is None else variants[codes.index(source_code)][1]
            references = [
                spell_codes(text, source) for code, text in variants if code == target_code
            ]
            yield TranslationUnit(position, spell_codes(source, source), references)
    # Without this check, a wrong target language would import the file as sources only.
    is_monolingual = len({code.lower() for code in seen_codes}) == 1
    if seen_codes and not (has_source and (has_target or is_monolingual)):
        listed_codes = sorted(code or "no language code" for code in seen_codes)
        raise language_mismatch_error(context, listed_codes)
