"""Finds the words, numbers and placeholders in plain text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex
from rapidfuzz.distance import Levenshtein

# Parts of patterns. The character classes need the flag `regex.V1`.
# In a script that is written without spaces, each character is treated as a word.
UNSPACED_CHARACTER = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u30fc]"
)
SPACED_LETTER = rf"[\w--{UNSPACED_CHARACTER}]"  # A word character of a script that uses spaces.
INVISIBLE_CHARACTERS = "\u00ad\u200b\u2060\ufeff"  # a soft hyphen, and spaces of zero width
STAND_IN_PREFIX = "X"  # a model reads `X1`, `X2` and so on in the place of placeholders
_PRINTF_OPTIONS = r"[-+#0]*+(?:,(?=\.\d|d))?(?:\d++|\*)?(?:\.[\d*]++)?(?:hh?|ll?|[zjt])?"
_FORMAT_SPEC = r"(?:[^{}]|\{\w*\}){0,80}+"
FORMAT_FIELD = "|".join(
    [
        r"%(?:\d+\$)?#@\w+@|(?<!\d)%[A-Za-z_]{3,40}%(?![\p{Latin}%\d])",  # %#@files@, %name%
        rf"%(?:\([\w.]+\)|\d+\$){_PRINTF_OPTIONS}[A-Za-z@]",  # %(name)s, %1$d
        rf"%{_PRINTF_OPTIONS}[sdifrxu@](?!\p{{Latin}})",  # %s, %.2f
        r"(?<!\d)%(?:<?[sd@]|\.\df|0\dd|ll?[du])",  # %sKB, %.1fs, but not 5%discount
        rf"(?<!\d)%{_PRINTF_OPTIONS}[A-Za-z](?!\p{{Latin}})",  # %Y
        r"\{\{\{[^{}]{1,200}\}\}\}|\$?\{\{[^{}]{1,200}\}\}",  # {{{ name }}}, {{ name }}
        r"\{%[^{}]{1,200}%\}|<%[^<>]{1,200}%>|\$t\([^()]{1,200}\)",  # {% tag %}, <%= a %>, $t(key)
        # {0}, {name!r}, { $name }, {0,-8:N2}, {0, date, short}
        rf"[$%]?\{{ ?\$?[\w.\[\]\-]*+ ?(?:[:!]{_FORMAT_SPEC}|, ?-?\w+(?:[,:]{_FORMAT_SPEC})?)?\}}",
    ]
)
# `<No name>` and `a<b and c>d` are text. `<details open>` is a tag, because it is closed.
_BRACKETED_WORDS = r"<(?!input |hr )(?P<first>\p{L}++)(?: [\p{L}.…]++)++>(?!(?s:.*)</(?P=first)>)"
TAG = (  # HTML or XML
    rf"""(?!{_BRACKETED_WORDS})<[/!?]?[A-Za-z](?:"(?:[^"<]|<%)*+"|='[^'<]*'|[^<>])*+>"""
    r"|</?\d{1,2}/?>|<!--(?:(?!<!--)(?s:.))*?-->"
)
_URL_CHARACTER = rf"""[^\s<>"“”«»\u3000-\u303f\uff00-\uffef\p{{Hangul}}{UNSPACED_CHARACTER}]"""
_EMAIL_CHARACTER = rf"[{SPACED_LETTER}.+\-]"
ADDRESS = (
    rf"https?://{_URL_CHARACTER}*[[{SPACED_LETTER}/}}]--\p{{Hangul}}]"
    rf"|(?<!{_EMAIL_CHARACTER}){_EMAIL_CHARACTER}+@[{SPACED_LETTER}\-]+(?:\.[{SPACED_LETTER}\-]+)+"
)
_PLACEHOLDER = f"{FORMAT_FIELD}|{TAG}|{ADDRESS}"
_LETTERS = rf"[\w--\d--{UNSPACED_CHARACTER}]+"
_NUMBER = r"\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,:]\d+)*"

SPACED_WORD = regex.compile(f"{SPACED_LETTER}+", regex.V1)
# Matches one token of any kind. A match's `lastgroup` is the kind. White space is not matched.
TOKEN_PATTERN = regex.compile(
    rf"(?P<placeholder>{_PLACEHOLDER})|(?P<number>{_NUMBER})"
    rf"|(?P<word>{_LETTERS}(?:[\u00ad\u2060]{_LETTERS})*|(?={UNSPACED_CHARACTER})\X)"
    rf"|(?P<punctuation>(?![\s{INVISIBLE_CHARACTERS}])\X)",
    regex.V1,
)

_TYPOGRAPHY = str.maketrans("\u00a0\u202f", "  ", INVISIBLE_CHARACTERS)
_PLACEHOLDER_PATTERN = regex.compile(_PLACEHOLDER, regex.V1)
# Every placeholder has one of these characters, and searching for them is much faster.
_PLACEHOLDER_CHARACTER = re.compile("[%{</@$]")
# The lookahead only makes the search faster.
_NUMBER_PATTERN = re.compile(rf"(?=\d)(?:{_NUMBER})")
_GROUPED_DIGITS = regex.compile(r"^[1-9]\d{0,2}(?:[^\d:]\d{3}(?!\d))+")


@dataclass(frozen=True, slots=True)
class TextToken:
    """A word, number, placeholder or punctuation mark, with its character offsets."""

    start: int
    end: int
    kind: str  # "word", "number", "placeholder" or "punctuation"
    text: str

    @property
    def value(self) -> str:
        """The form in which tokens are compared. It ignores case and the format of a number."""
        if self.kind == "number":
            return _normalize_number(self.text)
        return self.text if self.kind == "placeholder" else self.text.casefold()


def tokenize(text: str) -> list[TextToken]:
    return [
        TextToken(*match.span(), str(match.lastgroup), _plain_spelling(match[0]))
        for match in TOKEN_PATTERN.finditer(text)
    ]


def _plain_spelling(token: str) -> str:
    return token if token.isascii() else unicodedata.normalize("NFC", token.translate(_TYPOGRAPHY))


def words(text: str) -> list[str]:
    return [match[0] for match in TOKEN_PATTERN.finditer(text) if match.lastgroup == "word"]


def normalized_numbers(text: str) -> list[str]:
    """Every number in the text, in the form that `TextToken.value` gives."""
    return [_normalize_number(number) for number in _NUMBER_PATTERN.findall(text)]


def remove_placeholders(text: str) -> str:
    """Replaces each placeholder with a space."""
    return _PLACEHOLDER_PATTERN.sub(" ", text) if _PLACEHOLDER_CHARACTER.search(text) else text


def is_copy(source: str, text: str) -> bool:
    """Whether the text leaves the source untranslated. False if the source has no words."""
    source_words = words(source.casefold())
    return bool(source_words) and source_words == words(text.casefold())


def count_repeated_ngrams(text: str) -> int:
    """Counts the word 4-grams that occurred earlier in the text. A model that loops has many."""
    folded = words(text.casefold())
    ngrams = list(zip(folded, folded[1:], folded[2:], folded[3:], strict=False))
    return len(ngrams) - len(set(ngrams))


def map_offsets(text: str, edited: str, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Moves spans of `text` to the matching characters of a similar text."""
    if text == edited:
        return list(spans)
    starts, ends = np.full(len(text) + 1, len(edited)), np.zeros(len(text) + 1, int)
    for block in Levenshtein.opcodes(text, edited):
        length = block.src_end - block.src_start
        positions = np.linspace(block.dest_start, block.dest_end, length + 1).round()
        starts[block.src_start : block.src_end] = positions[:-1]
        ends[block.src_start + 1 : block.src_end + 1] = positions[1:]
    return [(int(starts[start]), int(max(ends[end], starts[start]))) for start, end in spans]


def _normalize_number(number: str) -> str:
    """Uses ASCII digits, drops thousands separators, and writes any other separator as a point."""
    if number.isascii() and number.isdecimal():
        return number
    # `regex` may know digits that are newer than Python's Unicode tables. Those stay unchanged.
    digits = "".join(str(unicodedata.decimal(character, character)) for character in number)
    digits = _GROUPED_DIGITS.sub(lambda match: regex.sub(r"\D", "", match[0]), digits)
    return regex.sub(r"\D", ".", digits)
