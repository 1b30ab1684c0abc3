"""What TMX and WMT XML share: units that hold any number of languages."""

from collections.abc import Iterable, Sequence

from mtcore.data.readers.base import Reading, TranslationUnit, Units
from mtcore.data.readers.sides import match_sides, other_languages

_LISTED_LANGUAGES = 30

Variants = Sequence[tuple[str, str]]  # a language code and its text


def pick_languages(reading: Reading, units: Iterable[tuple[int, Variants]]) -> Units:
    """Take the dataset's two languages. Several texts in the target are several references."""
    seen: set[str] = set()
    has_source = has_target = False
    for position, variants in units:
        codes = tuple([code for code, _ in variants])
        source, target = match_sides(reading.direction, codes)
        has_source = has_source or source is not None
        has_target = has_target or target is not None
        if not (has_source and has_target) and len(seen) < _LISTED_LANGUAGES:
            seen.update(codes)
        texts = [text for code, text in variants if code == source] or [""]
        if variants and source is None and target is None:
            yield TranslationUnit(position, variants[0][1], skip="other languages")
        else:
            yield TranslationUnit(
                position, texts[0], [text for code, text in variants if code == target]
            )
    # Without this, a slip in the target language would pass as a file of sources only.
    if seen and not (has_source and (has_target or len({code.lower() for code in seen}) == 1)):
        raise other_languages(reading, sorted(code or "no language code" for code in seen))
