"""Search that ignores case in every script.

SQLite ignores only the case of ASCII letters, and PostgreSQL's result depends on its locale. So the
pattern lists each letter's forms itself.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache

MAX_QUERY_LENGTH = 1000

_LAST_CASED_CODE_POINT = 0x1FFFF
# Turkish pairs İ with i and I with ı, and other languages pair I with i, so all four are equal.
_ANY_I = "[iI\u0130\u0131]\u0307?"


def fold(text: str) -> str:
    folded = unicodedata.normalize("NFC", text).casefold()
    return folded.replace("i\u0307", "i").replace("\u0131", "i")


def caseless_pattern(query: str) -> str:
    """A regular expression for `query` in any case. Python, RE2 and PostgreSQL all accept it."""
    parts = []
    for letters in _letters_pattern().findall(fold(query)):
        part = "".join(map(_any_case, letters))
        if len(letters) > 1:
            part = f"(?:{part}|[{_characters_by_fold()[letters]}])"
        parts.append(part)
    return "".join(parts)


def _any_case(letter: str) -> str:
    if letter == "i":
        return _ANY_I
    others = _characters_by_fold().get(letter)
    return f"[{letter}{others}]" if others else re.escape(letter)


@cache
def _characters_by_fold() -> dict[str, str]:
    """For example, `ss` gives `ßẞ`."""
    characters: dict[str, str] = defaultdict(str)
    for character in map(chr, range(_LAST_CASED_CODE_POINT + 1)):
        if (folded := character.casefold()) != character:
            characters[folded] += character
    return dict(characters)


@cache
def _letters_pattern() -> re.Pattern[str]:
    """Matches the letters that one character can stand for, or else any one character."""
    sequences = sorted(
        (key for key in _characters_by_fold() if len(key) > 1), key=len, reverse=True
    )
    return re.compile("|".join([*sequences, "."]), re.DOTALL)
