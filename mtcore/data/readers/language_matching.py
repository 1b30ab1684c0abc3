"""Matches the language codes in a file to the source and target languages of the dataset."""

from collections.abc import Iterable
from functools import lru_cache

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, closest_language, standardize_language
from mtcore.data.readers.base import ImportContext


@lru_cache(maxsize=1024)
def match_languages(direction: Direction, codes: tuple[str, ...]) -> tuple[str | None, str | None]:
    """The codes that match the source and the target. One code is never used for both."""
    source, target = (closest_language(language, codes) for language in direction)
    if source is None or source != target:
        return source, target
    other_codes = [code for code in codes if code != source]
    if closest_language(source, direction) == direction.source:
        return source, closest_language(direction.target, other_codes)
    return closest_language(direction.source, other_codes), target


def is_language_code(text: str | None) -> bool:
    try:
        return bool(standardize_language(text or ""))
    except ValueError:
        return False


def is_reversed(context: ImportContext, source: str | None, target: str | None) -> bool:
    """Whether a bilingual file's direction is the opposite of the dataset's.

    Raises InputError if the file declares other languages.
    """
    declared = [code if is_language_code(code) else None for code in (source, target)]

    def matches(languages: Iterable[str]) -> bool:
        return all(
            code is None or closest_language(language, [code])
            for code, language in zip(declared, languages, strict=True)
        )

    matches_forward = matches(context.direction)
    matches_backward = matches(reversed(context.direction))
    if matches_forward and matches_backward:  # For example, two variants of one language.
        codes = tuple(filter(None, declared))
        return len(set(codes)) == 2 and match_languages(context.direction, codes) == codes[::-1]
    if not matches_forward and not matches_backward:
        raise language_mismatch_error(context, filter(None, declared))
    return matches_backward


def language_mismatch_error(context: ImportContext, file_codes: Iterable[str]) -> InputError:
    direction = " → ".join(context.direction)
    return context.file.option_error(
        f"the dataset is {direction}, but the file has {', '.join(file_codes)}"
    )
