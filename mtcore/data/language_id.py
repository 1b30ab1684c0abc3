"""Uses CLD2 to find texts that are clearly not in the expected language."""

from collections.abc import Sequence
from functools import cache

import pycld2
import regex

from mtcore.core.languages import closest_language, primary_language
from mtcore.core.text import remove_placeholders

MIN_BYTES = 30  # About five English words, or ten Chinese characters.
_MIN_PERCENT = 80
# CLD2 raises an error for these characters.
_INVALID_CHARACTER = regex.compile(r"[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]")
_CAPITALIZED_WORD = regex.compile(r"(?<=\s)\p{Lu}\w+")
# One sentence is not enough to distinguish the languages in a group.
_SIMILAR_LANGUAGES = (
    {"bs", "hr", "sr", "cnr"},
    {"id", "ms"},
    {"no", "nb", "nn", "da"},
    {"cs", "sk"},
    {"gl", "es"},
    {"gl", "pt"},
    {"en", "sco"},
    {"rw", "rn"},
    {"xh", "zu"},
    {"hi", "bh", "bho"},
)


def wrong_language(texts: Sequence[str], expected: str) -> list[bool]:
    """For each text, whether CLD2 is confident that it is in another language.

    The answer is False for a short text, and for all texts if CLD2 does not know `expected`.
    """
    hint = _cld2_code(expected)
    if not hint:
        return [False] * len(texts)
    language = _cld2_languages()[hint]
    accepted = {language}.union(*(group for group in _SIMILAR_LANGUAGES if language in group))
    return [_is_wrong_language(text, accepted, hint) for text in texts]


def _is_wrong_language(text: str, accepted: set[str], hint: str) -> bool:
    text = _INVALID_CHARACTER.sub(" ", remove_placeholders(text))
    if not _detects_other_language(text, accepted, hint, MIN_BYTES):
        return False
    # Names can make a sentence look foreign, so it is checked again without them.
    without_names = _CAPITALIZED_WORD.sub("", text)
    return _detects_other_language(without_names, accepted, hint, MIN_BYTES // 2)


def _detects_other_language(text: str, accepted: set[str], hint: str, min_bytes: int) -> bool:
    encoded = text.encode()
    if len(encoded) < min_bytes:
        return False
    # With the hints, CLD2 prefers the expected language when it is unsure.
    is_reliable, letter_bytes, guesses = pycld2.detect(
        encoded, isPlainText=True, hintLanguage=hint, hintLanguageHTTPHeaders=hint
    )
    _, best_code, best_percent, _ = guesses[0]
    languages = _cld2_languages()
    return bool(
        is_reliable
        and letter_bytes >= min_bytes
        and languages.get(best_code)
        and best_percent >= _MIN_PERCENT
        and accepted.isdisjoint(languages.get(code) for _, code, _, _ in guesses)
    )


@cache
def _cld2_code(code: str) -> str | None:
    """CLD2's code for a language, if CLD2 knows the language in that script."""
    language = "no" if primary_language(code) == "nb" else primary_language(code)
    candidates = [cld2_code for cld2_code, known in _cld2_languages().items() if known == language]
    return closest_language(code, candidates) or (
        candidates[0] if language in ("no", "sr") else None
    )


@cache
def _cld2_languages() -> dict[str, str]:
    """Maps CLD2's codes, some of which are obsolete, to standard language codes."""
    detectable = set(pycld2.DETECTED_LANGUAGES)
    return {
        code: primary_language(code)
        for name, code in pycld2.LANGUAGES
        if name in detectable and not name.startswith("X_")
    }
