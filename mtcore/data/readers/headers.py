"""Works out from their names which columns hold the sources and the references."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import langcodes

from mtcore.core.languages import Direction, closest, primary, standardize
from mtcore.data.readers.sides import is_code, match_sides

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
_MACHINE = re.compile(r"(raw )?(mt|machine( translation)?)( output| text)?")
_EDITED = re.compile(r"(pe|post ?edit(s|ed)?|edited|correct(ed|ion))( mt| translation| text)?")
_REGIONS = "US", "GB", "CA", "AU", "BR", "PT", "MX", "CH", "AT", "BE", "TW"
_MAX_NAME_CHARACTERS = 60


class Sides(NamedTuple):
    """Column numbers from 0. More than one source, or unrelated targets, is no answer."""

    sources: list[int]
    targets: list[int]
    related: bool  # the targets are one, or a series such as ref1 and ref2


class _Name(NamedTuple):
    language: str | None = None
    role: str | None = None
    number: str = ""


def find_sides(names: Sequence[str], direction: Direction) -> Sides:
    parsed = [_parse(name, direction) for name in names]
    codes = match_sides(direction, tuple(dict.fromkeys(n.language for n in parsed if n.language)))

    def columns(code: str | None, role: str) -> list[int]:
        by_language = [i for i, name in enumerate(parsed) if code and name.language == code]
        by_role = [i for i, name in enumerate(parsed) if name.role == role and not name.language]
        # A language outranks a role: beside `en` and `de`, `source` says where a row came from.
        # But `id` and `no` are Indonesian and Norwegian only if no other column fits.
        return [i for i in by_language if not is_metadata(names[i])] or by_role or by_language

    sources, targets = columns(codes[0], "source"), columns(codes[1], "target")
    sources = sources or [i for i, name in enumerate(parsed) if name == _Name(role="text")]
    series = [parsed[i] for i in targets]
    related = len({name[:2] for name in series}) <= 1 and len(set(series)) == len(series)
    return Sides(sources, targets, related)


def find_post_edits(names: Sequence[str], targets: list[int]) -> tuple[int | None, int | None]:
    """The column of machine translations and that of their corrections, or neither."""
    machine, edited = (
        [i for i, name in enumerate(names) if pattern.fullmatch(" ".join(_words(name)))]
        for pattern in (_MACHINE, _EDITED)
    )
    machine = machine or targets
    return (machine[0], edited[0]) if len(machine) == len(edited) == 1 else (None, None)


def is_metadata(name: str) -> bool:
    """Whether a column is plainly not a translation."""
    return any({word, word.removesuffix("s")} & _METADATA_WORDS for word in _words(name)[-1:])


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


@lru_cache(maxsize=4096)
def _parse(name: str, direction: Direction) -> _Name:
    """Understands `en-GB`, `German`, `Deutsch`, `Source text`, `Target (de)` and `ref 2`."""
    if len(name) > _MAX_NAME_CHARACTERS or name.rstrip().endswith((".", "!", "?")):
        return _Name()
    words = _words(name)
    number = ""
    if len(words) > 1 and re.fullmatch(r"\d\d?|[a-z]", words[-1]):
        number = words.pop()
    role, rest = None, []
    for word in words:
        singular = word.removesuffix("s")
        if singular in _SOURCE_WORDS:
            role = "source"
        elif singular in _TARGET_WORDS:
            role = role if role == "source" else "target"
        elif singular in _TEXT_WORDS:
            role = role or "text"
        else:
            rest.append(word)
    if not rest:
        return _Name(None, role, number)
    language = _language(rest, direction)
    return _Name(language, role, number) if language else _Name()


def _language(words: list[str], direction: Direction) -> str | None:
    """The code that the words spell or name, if it is one of the dataset's languages."""
    code = "-".join(words).replace("en-uk", "en-gb")
    if is_code(code) and closest(code, direction):
        return standardize(code)
    return _language_names(direction).get(frozenset(words))


@lru_cache(maxsize=64)
def _language_names(direction: Direction) -> dict[frozenset[str], str]:
    """Names of the two languages and their variants, in English and in each of them."""
    names: dict[frozenset[str], str] = {}
    for code, reader in product(direction, ("en", *direction)):
        base, likely = primary(code), langcodes.Language.get(code).maximize()
        name = _words(langcodes.Language.get(base).display_name(reader))
        # "Chinese" may head a column of zh-Hant, though `zh` stands for zh-Hans.
        plain = base if closest(base, direction) else code
        names[frozenset(name)] = names[frozenset([*name, base])] = plain
        for part in filter(None, (likely.script, likely.territory, *_REGIONS)):
            variant = f"{base}-{part}"
            for words in (
                _words(langcodes.Language.get(variant).display_name(reader)),
                [*name, *_words(variant)],
                [*name, part.lower().replace("gb", "uk")],
            ):
                names.setdefault(frozenset(words), variant)
    return names
