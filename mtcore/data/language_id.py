"""Tells when a text is surely not in the language that it should be in, using CLD2."""

from collections.abc import Sequence
from functools import cache

import pycld2
import regex

from mtcore.languages import primary

_MIN_BYTES = 30  # about five English words, or ten Chinese characters
_MIN_PERCENT = 80
# CLD2 refuses controls and noncharacters; addresses and placeholders are in no language.
_NOT_LANGUAGE = regex.compile(
    r"[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]|https?://\S++|%\(\w++\)\w|\{\w++\}|<[^<>]{1,200}>"
)
# Too alike to tell apart in one sentence.
_KIN = (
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
    """True where a text is confidently in another language.

    Short texts, and all texts of a language that CLD2 does not know, get False.
    """
    language = primary(expected)
    language = "no" if language == "nb" else language  # CLD2's name for Bokmål
    accepted = {language}.union(*(kin for kin in _KIN if language in kin))
    hints = [code for code, known in _languages().items() if known == language]
    if not hints:
        return [False] * len(texts)
    return [_is_other(text, accepted, hints[0]) for text in texts]


def _is_other(text: str, accepted: set[str], hint: str) -> bool:
    encoded = _NOT_LANGUAGE.sub(" ", text).encode()
    if len(encoded) < _MIN_BYTES:
        return False
    # The hint gives the expected language the benefit of any doubt.
    reliable, letters, guesses = pycld2.detect(encoded, isPlainText=True, hintLanguage=hint)
    found = [_languages().get(code) for _, code, _, _ in guesses]
    return bool(
        reliable
        and letters >= _MIN_BYTES
        and found[0]
        and guesses[0][2] >= _MIN_PERCENT
        and accepted.isdisjoint(found)
    )


@cache
def _languages() -> dict[str, str]:
    """CLD2's codes, some of them long withdrawn, and the languages that they name."""
    detected = set(pycld2.DETECTED_LANGUAGES)
    languages = {}
    for name, code in pycld2.LANGUAGES:
        if name in detected and not name.startswith("X_"):
            languages[code] = primary(code)
    return languages
