"""Matches the languages that a file declares to the two sides of the dataset."""

from collections.abc import Iterable
from functools import lru_cache

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, closest, standardize
from mtcore.data.readers.base import Reading


@lru_cache(maxsize=1024)
def match_sides(direction: Direction, codes: tuple[str, ...]) -> tuple[str | None, str | None]:
    """The codes that stand for the source and the target. One code never stands for both."""
    source, target = (closest(language, codes) for language in direction)
    if source is None or source != target:
        return source, target
    others = [code for code in codes if code != source]
    if closest(source, direction) == direction.source:
        return source, closest(direction.target, others)
    return closest(direction.source, others), target


def is_code(text: str | None) -> bool:
    try:
        return bool(standardize(text or ""))
    except ValueError:
        return False


def is_reversed(reading: Reading, source: str | None, target: str | None) -> bool:
    """Whether a bilingual file runs against the dataset. Raises if it has other languages."""
    declared = [code if is_code(code) else None for code in (source, target)]

    def fits(languages: Iterable[str]) -> bool:
        return all(
            code is None or closest(language, [code])
            for code, language in zip(declared, languages, strict=True)
        )

    forward, backward = fits(reading.direction), fits(reversed(reading.direction))
    if forward and backward:  # two variants of one language
        codes = tuple(filter(None, declared))
        return len(set(codes)) == 2 and match_sides(reading.direction, codes) == codes[::-1]
    if not forward and not backward:
        raise other_languages(reading, filter(None, declared))
    return backward


def other_languages(reading: Reading, found: Iterable[str]) -> InputError:
    wanted = " → ".join(reading.direction)
    return reading.file.error(f"the dataset is {wanted}, but the file has {', '.join(found)}")
