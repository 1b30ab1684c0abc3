"""Parsing and matching language codes, such as `en-GB`, `EN` and `eng_Latn`."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, NamedTuple

import langcodes
from pydantic import AfterValidator, Field

# In langcodes, regional variants are within this distance. Other scripts and languages are not.
_MAX_VARIANT_DISTANCE = 9
_RIGHT_TO_LEFT_SCRIPTS = {"Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"}
# The scripts that are written without spaces between words.
HAN_SCRIPTS = {"Hani", "Hans", "Hant", "Jpan"}
UNSPACED_ALPHABETS = {"Khmr", "Lana", "Laoo", "Mymr", "Thai", "Tibt"}


class Direction(NamedTuple):
    source: str
    target: str


@lru_cache(maxsize=4096)
def standardize_language(code: str) -> str:
    """The BCP 47 form of a code. Raises ValueError if the code is not a language."""
    try:
        tag = langcodes.standardize_tag(code.strip())
        # Twi is kept distinct from its macrolanguage, Akan, which has its own tag.
        is_twi = tag.partition("-")[0] == "tw"
        language = langcodes.Language.get(langcodes.standardize_tag(tag, macro=not is_twi))
        if language.language and language.is_valid():
            return str(language)
    except ValueError:
        pass
    raise ValueError(f"{code!r} is not a language code; use a code such as en, de-DE or zho_Hans")


LanguageCode = Annotated[str, Field(max_length=35), AfterValidator(standardize_language)]


def closest_language(code: str, candidates: Iterable[str]) -> str | None:
    """The best match among the candidates, unchanged. None if none is the same language."""
    wanted = standardize_language(code)
    sort_keys = {}
    for candidate in candidates:
        try:
            tag = standardize_language(candidate)
        except ValueError:
            continue
        distance = langcodes.tag_distance(wanted, tag)
        if distance <= _MAX_VARIANT_DISTANCE:
            sort_keys[candidate] = (distance, tag != wanted)  # an exact match wins a tie
    return min(sort_keys, key=sort_keys.__getitem__, default=None)


def same_language(code: str, other_code: str) -> bool:
    return closest_language(code, [other_code]) is not None


def primary_language(code: str) -> str:
    """The primary language subtag: `de` for `de-CH`."""
    return standardize_language(code).split("-")[0]


@lru_cache(maxsize=4096)
def english_name(code: str) -> str:
    """`German` for `de`, and `German (Switzerland)` for `de-CH`."""
    return langcodes.Language.get(standardize_language(code)).display_name()


@lru_cache(maxsize=4096)
def likely_script(code: str) -> str | None:
    """The script that the code names, or else the language's usual script: `Thai` for `th`."""
    return langcodes.Language.get(code).maximize().script


def is_right_to_left(code: str) -> bool:
    return likely_script(code) in _RIGHT_TO_LEFT_SCRIPTS
