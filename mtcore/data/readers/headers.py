"""Works out from their names which columns hold the sources and the references."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import langcodes

from mtcore.data.readers.sides import is_code, match_sides
from mtcore.languages import Direction, closest, primary, standardize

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
    # A language outranks a role: beside `en` and `de`, `source` says where a row came from.
    sources, targets = (
        [i for i, name in enumerate(parsed) if code and name.language == code]
        or [i for i, name in enumerate(parsed) if name.role == role and not name.language]
        for code, role in zip(codes, ("source", "target"), strict=True)
    )
    sources = sources or [i for i, name in enumerate(parsed) if name == _Name(role="text")]
    series = [parsed[i] for i in targets]
    related = len({name[:2] for name in series}) <= 1 and len(set(series)) == len(series)
    return Sides(sources, targets, related)


def is_metadata(name: str) -> bool:
    """Whether a column is plainly not a translation."""
    words = _words(name)
    return not words or bool({words[-1], words[-1].removesuffix("s")} & _METADATA_WORDS)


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
    if rest == ["id"] and role:  # source_id is not Indonesian
        return _Name()
    language = _language(rest, direction)
    return _Name(language, role, number) if language else _Name()


def _language(words: list[str], direction: Direction) -> str | None:
    """The code that the words spell or name, if it is one of the dataset's languages."""
    code = "-".join(words)
    if is_code(code) and closest(code, direction):
        return standardize(code)
    if is_code(code.replace("-uk", "-gb")) and closest(code.replace("-uk", "-gb"), direction):
        return standardize(code.replace("-uk", "-gb"))
    return _language_names(direction).get(frozenset(words))


@lru_cache(maxsize=64)
def _language_names(direction: Direction) -> dict[frozenset[str], str]:
    """Names of the two languages and their variants, in English and in each of them."""
    names: dict[frozenset[str], str] = {}
    for code in direction:
        base = langcodes.Language.get(primary(code))
        full = langcodes.Language.get(code).maximize()
        regions = {full.territory, "US", "GB", "CA", "AU", "BR", "PT", "MX", "CH", "AT", "BE", "TW"}
        variants = [f"{base}-{part}" for part in (full.script, *regions) if part]
        for reader in ("en", *direction):
            name = _words(base.display_name(reader))
            names[frozenset(name)] = code if not closest(str(base), direction) else str(base)
            for variant in variants:
                part = variant.rpartition("-")[2].lower().replace("gb", "uk")
                names[frozenset([*name, part])] = variant
                names[frozenset([*name, str(base)])] = str(base)
                names[frozenset([*name, *_words(variant)])] = variant
                names[frozenset(_words(langcodes.Language.get(variant).display_name(reader)))] = (
                    variant
                )
    return names
