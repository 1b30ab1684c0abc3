"""Finds what a file's name says about its content, as in `en.json`, `train.de` and `dev.pe`."""

import re
from typing import Literal, NamedTuple

from mtcore.core.languages import Direction
from mtcore.data.readers.language_matching import match_languages

Role = Literal["source", "target", "machine", "post_edit"]

WILDCARD = "\0"  # No file name has this character.

_ROLE_WORDS: dict[Role, re.Pattern[str]] = {
    "source": re.compile(r"src|source"),
    "target": re.compile(r"tgt|trg|target|ref(erence)?[\da-d]?"),
    "machine": re.compile(r"mt"),
    "post_edit": re.compile(r"pe"),
}
_EDIT_ROLES = ("machine", "post_edit")
_WORD = re.compile(r"[^\W_]+")
# A language with its script and region, with one of them, and alone.
_LANGUAGE_CODES = [
    re.compile(rf"[a-z]{{2,3}}(?:[-_][a-z\d]{{2,4}}){{{subtags}}}(?![^\W_])")
    for subtags in (2, 1, 0)
]
_MAX_NAME_CHARACTERS = 300


class FileName(NamedTuple):
    pattern: str  # The name, with WILDCARD in place of each word that shows a role.
    role: Role | None
    language: str | None  # The code that shows the role, if a code does.


def parse_file_name(name: str, direction: Direction) -> FileName:
    """The last such word decides, as in `corpus.en-de.de`. But `corpus.pe.de` is a post-edit."""
    name = comparable_name(name)
    parsed = FileName("", None, None)
    position = 0
    while word := _WORD.search(name, position):
        role, text, is_language = _read_role(name, word, direction)
        pattern = parsed.pattern + name[position : word.start()] + (WILDCARD if role else text)
        is_edit_language = is_language and role == "target" and parsed.role in _EDIT_ROLES
        if role and not is_edit_language:
            parsed = FileName(pattern, role, text if is_language else None)
        else:
            parsed = parsed._replace(pattern=pattern)
        position = word.start() + len(text)
    return parsed._replace(pattern=parsed.pattern + name[position:])


def comparable_name(name: str) -> str:
    return name[-_MAX_NAME_CHARACTERS:].lower().removesuffix(".gz")


def _read_role(
    name: str, word: re.Match[str], direction: Direction
) -> tuple[Role | None, str, bool]:
    """The role that starts at this word, the text that shows it, and whether that is a language."""
    for pattern in _LANGUAGE_CODES:
        code = pattern.match(name, word.start())
        # In `de_dev`, the three letters would be read as a subtag.
        if code and not re.search(r"[-_][a-z]{3}(?![a-z])", code[0]):
            source, target = match_languages(direction, (code[0],))
            if source or target:
                return "source" if source else "target", code[0], True
    roles = (role for role, pattern in _ROLE_WORDS.items() if pattern.fullmatch(word[0]))
    return next(roles, None), word[0], False
