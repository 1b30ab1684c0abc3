"""Recognises the source and reference columns of a table by their names."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

import langcodes

from mtcore.core.languages import (
    Direction,
    closest_language,
    primary_language,
    standardize_language,
)
from mtcore.data.readers.language_matching import is_language_code, match_languages

_SOURCE_WORDS = {"source", "src", "original", "input", "msgid", "quelltext", "ausgangstext"}
_TARGET_WORDS = {
    *("target", "tgt", "trg", "reference", "ref", "translation", "translated", "output", "msgstr"),
    *("zieltext", "übersetzung", "cible", "traduction", "traducción"),
}
_TEXT_WORDS = {"text", "texte", "sentence", "segment", "string", "content"}
_METADATA_WORDS = {
    *("id", "key", "index", "no", "nr", "number", "line", "row", "doc", "document", "file", "url"),
    *("context", "comment", "note", "domain", "date", "status", "speaker"),
}
_MACHINE_TRANSLATION_NAME = re.compile(r"(raw )?(mt|machine( translation)?)( output| text)?")
_POST_EDIT_NAME = re.compile(
    r"(pe|post ?edit(s|ed)?|edited|correct(ed|ion))( mt| translation| text)?"
)
_COMMON_REGIONS = ("US", "GB", "CA", "AU", "BR", "PT", "MX", "CH", "AT", "BE", "TW")
_MAX_NAME_CHARACTERS = 60

_Role = Literal["source", "target", "text"]


class HeaderMatch(NamedTuple):
    """The indices of the columns that could be the source, and of those that could be targets."""

    sources: list[int]
    targets: list[int]
    targets_are_ambiguous: bool  # There are several, and they are not a series like ref1, ref2.

    @property
    def has_both_sides(self) -> bool:
        return bool(self.sources and self.targets)


class PostEditColumns(NamedTuple):
    machine: int
    post_edit: int
    is_machine_named: bool  # If not, `machine` has a target's name, and may be a person's work.


class _ColumnName(NamedTuple):
    language: str | None = None
    role: _Role | None = None
    series_label: str = ""  # The "2" of "ref2", or the "b" of "refB".


def match_header(names: Sequence[str], direction: Direction) -> HeaderMatch:
    parsed = [_parse_name(name, direction) for name in names]
    codes = tuple(dict.fromkeys(name.language for name in parsed if name.language))
    source_code, target_code = match_languages(direction, codes)

    def find_columns(code: str | None, role: _Role) -> list[int]:
        by_language = [i for i, name in enumerate(parsed) if code and name.language == code]
        by_role = [i for i, name in enumerate(parsed) if name.role == role and not name.language]
        # A language has priority: beside `en` and `de`, a `source` column holds the row's origin.
        # But `id` and `no` mean Indonesian and Norwegian only if no other column fits.
        return [i for i in by_language if not is_metadata(names[i])] or by_role or by_language

    text_columns = [i for i, name in enumerate(parsed) if name == _ColumnName(role="text")]
    sources = find_columns(source_code, "source") or text_columns
    targets = find_columns(target_code, "target")
    target_names = [parsed[i] for i in targets]
    names_differ = len({(name.language, name.role) for name in target_names}) > 1
    names_repeat = len(set(target_names)) < len(target_names)
    return HeaderMatch(sources, targets, targets_are_ambiguous=names_differ or names_repeat)


def match_post_edit_columns(names: Sequence[str], targets: list[int]) -> PostEditColumns | None:
    """The columns of machine translations and of their corrections, if there is one of each."""

    def find_columns(pattern: re.Pattern[str]) -> list[int]:
        return [i for i, name in enumerate(names) if pattern.fullmatch(" ".join(_words(name)))]

    named_machine = find_columns(_MACHINE_TRANSLATION_NAME)
    machine = named_machine or targets
    post_edit = find_columns(_POST_EDIT_NAME)
    if len(machine) == len(post_edit) == 1:
        return PostEditColumns(machine[0], post_edit[0], bool(named_machine))
    return None


def names_language(name: str, direction: Direction) -> bool:
    """Whether a column is named after one of the two languages."""
    return bool(_parse_name(name, direction).language) and not is_metadata(name)


def is_metadata(name: str) -> bool:
    """Whether the last word of a column's name shows that the column is not a translation."""
    return any({word, word.removesuffix("s")} & _METADATA_WORDS for word in _words(name)[-1:])


def _words(name: str) -> list[str]:
    without_camel_case = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"\d+|[^\W\d_]+", without_camel_case.casefold())


@lru_cache(maxsize=4096)
def _parse_name(name: str, direction: Direction) -> _ColumnName:
    """Parses names such as `en-GB`, `German`, `Deutsch`, `Source text`, `Target (de)`, `ref 2`."""
    if len(name) > _MAX_NAME_CHARACTERS or name.rstrip().endswith((".", "!", "?")):
        return _ColumnName()
    words = _words(name)
    series_label = ""
    if len(words) > 1 and re.fullmatch(r"\d\d?|[a-z]", words[-1]):
        series_label = words.pop()
    role: _Role | None = None
    language_words = []
    for word in words:
        singular = word.removesuffix("s")
        if singular in _SOURCE_WORDS:
            role = "source"
        elif singular in _TARGET_WORDS:
            role = role if role == "source" else "target"
        elif singular in _TEXT_WORDS:
            role = role or "text"
        else:
            language_words.append(word)
    if not language_words:
        return _ColumnName(None, role, series_label)
    language = _parse_language(language_words, direction)
    return _ColumnName(language, role, series_label) if language else _ColumnName()


def _parse_language(words: list[str], direction: Direction) -> str | None:
    """The language code, if the words are the code or the name of one of the two languages."""
    code = "-".join(words).replace("en-uk", "en-gb")
    if is_language_code(code) and closest_language(code, direction):
        return standardize_language(code)
    return _codes_by_language_name(direction).get(frozenset(words))


@lru_cache(maxsize=64)
def _codes_by_language_name(direction: Direction) -> dict[frozenset[str], str]:
    """Covers the two languages and their variants, named in English and in each of the two."""
    codes: dict[frozenset[str], str] = {}
    for code, display_language in product(direction, ("en", *direction)):
        base = primary_language(code)
        name = _words(langcodes.Language.get(base).display_name(display_language))
        # A column of zh-Hant may be named "Chinese", although `zh` means zh-Hans.
        base_code = base if closest_language(base, direction) else code
        codes[frozenset(name)] = codes[frozenset([*name, base])] = base_code
        likely = langcodes.Language.get(code).maximize()
        for subtag in filter(None, (likely.script, likely.territory, *_COMMON_REGIONS)):
            variant = f"{base}-{subtag}"
            for words in (
                _words(langcodes.Language.get(variant).display_name(display_language)),
                [*name, *_words(variant)],
                [*name, subtag.lower().replace("gb", "uk")],
            ):
                codes.setdefault(frozenset(words), variant)
    return codes
