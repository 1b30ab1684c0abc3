"""Tells when a text is surely not in the language that it should be in, using CLD2."""

from collections.abc import Sequence
from functools import cache

import pycld2
import regex

from mtcore.core.languages import closest, primary

_MIN_BYTES = 30  # about five English words, or ten Chinese characters
_MIN_PERCENT = 80
# CLD2 refuses controls and noncharacters; addresses and placeholders are in no language.
_NOT_LANGUAGE = regex.compile(
    r"[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]|https?://\S++|%\(\w++\)\w|\{\w++\}|<[^<>]{1,200}>"
)
_NAME = regex.compile(r"(?<=\s)\p{Lu}\w+")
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
    hint = _hint(expected)
    if not hint:
        return [False] * len(texts)
    language = _languages()[hint]
    accepted = {language}.union(*(kin for kin in _KIN if language in kin))
    return [_is_other(text, accepted, hint) for text in texts]


@cache
def _hint(code: str) -> str | None:
    """CLD2's code for a language, if it knows the language in that script."""
    language = {"nb": "no"}.get(primary(code), primary(code))
    hints = [hint for hint, known in _languages().items() if known == language]
    return closest(code, hints) or (hints[0] if language in ("no", "sr") else None)


def _is_other(text: str, accepted: set[str], hint: str) -> bool:
    text = _NOT_LANGUAGE.sub(" ", text)
    # Names make a sentence look foreign, so it must also look so without them.
    return _reads_as_other(text, accepted, hint, _MIN_BYTES) and _reads_as_other(
        _NAME.sub("", text), accepted, hint, _MIN_BYTES // 2
    )


def _reads_as_other(text: str, accepted: set[str], hint: str, min_bytes: int) -> bool:
    encoded = text.encode()
    if len(encoded) < min_bytes:
        return False
    # The hints give the expected language the benefit of any doubt.
    reliable, letters, guesses = pycld2.detect(
        encoded, isPlainText=True, hintLanguage=hint, hintLanguageHTTPHeaders=hint
    )
    found = [_languages().get(code) for _, code, _, _ in guesses]
    return bool(
        reliable
        and letters >= min_bytes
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
