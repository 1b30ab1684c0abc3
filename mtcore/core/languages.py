"""Language codes: `en-GB`, `EN` and `eng_Latn` are all understood."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, NamedTuple

import langcodes
from pydantic import AfterValidator, Field

# langcodes rates regional variants below this; other scripts and related languages, above it.
_SAME_LANGUAGE = 9
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"}


class Direction(NamedTuple):
    source: str
    target: str


@lru_cache(maxsize=4096)
def standardize(code: str) -> str:
    """The BCP 47 form of a code. Raises ValueError for what is no language."""
    try:
        tag = langcodes.standardize_tag(code.strip())
        is_twi = tag.partition("-")[0] == "tw"  # its macrolanguage, Akan, has a tag of its own
        language = langcodes.Language.get(langcodes.standardize_tag(tag, macro=not is_twi))
        if language.language and language.is_valid():
            return str(language)
    except ValueError:
        pass
    raise ValueError(f"{code!r} is not a language code; use one such as en, de-DE or zho_Hans")


LanguageCode = Annotated[str, Field(max_length=35), AfterValidator(standardize)]


def closest(code: str, candidates: Iterable[str]) -> str | None:
    """The candidate that best names the same language, as the candidate spells it."""
    wanted = standardize(code)
    distances = {}
    for candidate in candidates:
        try:
            tag = standardize(candidate)
        except ValueError:
            continue
        distances[candidate] = (langcodes.tag_distance(wanted, tag), tag != wanted)
    best = min(distances, key=distances.__getitem__, default=None)
    return best if best is not None and distances[best][0] <= _SAME_LANGUAGE else None


def same_language(a: str, b: str) -> bool:
    return closest(a, [b]) is not None


def primary(code: str) -> str:
    """`de` for `de-CH`."""
    return standardize(code).split("-")[0]


@lru_cache(maxsize=4096)
def english_name(code: str) -> str:
    """`German` for `de`, and `German (Switzerland)` for `de-CH`."""
    return langcodes.Language.get(standardize(code)).display_name()


@lru_cache(maxsize=4096)
def is_right_to_left(code: str) -> bool:
    return langcodes.Language.get(code).maximize().script in _RIGHT_TO_LEFT
