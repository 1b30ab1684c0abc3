"""Words, numbers and placeholders in plain text."""

from dataclasses import dataclass
from unicodedata import normalize

import regex

# Scripts written without spaces, in which one character stands in for a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u30fc]"
LETTER = rf"[\w--{_UNSPACED}]"  # of a script that has spaces
_PLACEHOLDER = "|".join(
    [
        r"%(?:\(\w+\)|\d+\$)?[-+#0]*\d*(?:\.\d+)?l{0,2}[sdifrxu@](?!\p{L})",  # printf
        r"%\(\w+\)[a-z]",
        r"\{\{ ?[\w.]+ ?\}\}|\$?\{[\w.:!]*\}",
        r"</?[A-Za-z][^<>]{0,200}>",
        r"https?://\S*[\w/]",
        r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    ]
)
_NUMBER = r"\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,:]\d+)*"

SPACED_WORD = regex.compile(f"{LETTER}+", regex.V1)
# Everything but white space, one unit at a time; `lastgroup` is the unit's kind.
UNIT = regex.compile(
    rf"(?P<placeholder>{_PLACEHOLDER})|(?P<number>{_NUMBER})"
    rf"|(?P<word>[\w--\d--{_UNSPACED}]+|(?={_UNSPACED})\X)|(?P<punctuation>(?!\s)\X)",
    regex.V1,
)


_THOUSANDS = regex.compile(r"(?<=^[1-9]\d{0,2}(?:\D\d{3})*)[^\d:](?=\d{3}(?!\d))")


@dataclass(frozen=True, slots=True)
class TextToken:
    start: int
    end: int
    kind: str
    text: str

    @property
    def value(self) -> str:
        """What it says, apart from case or the way a number is written."""
        if self.kind == "number":
            digits = regex.sub(r"\d", lambda digit: str(int(digit[0])), self.text)
            return regex.sub(r"\D", ".", _THOUSANDS.sub("", digits))
        return self.text if self.kind == "placeholder" else self.text.casefold()


def split(text: str) -> list[TextToken]:
    return [
        TextToken(*match.span(), str(match.lastgroup), normalize("NFC", match[0]))
        for match in UNIT.finditer(text)
    ]


def words(text: str) -> list[str]:
    return [unit[0] for unit in UNIT.finditer(text) if unit.lastgroup == "word"]


def is_copy(source: str, text: str) -> bool:
    """The text leaves the source untranslated. Numbers and placeholders alone need no change."""
    source_words = words(source.casefold())
    return bool(source_words) and source_words == words(text.casefold())


def repeats(text: str) -> int:
    """How many runs of four words have come before, as they do when a model loops."""
    units = words(text.casefold())
    runs = list(zip(units, units[1:], units[2:], units[3:], strict=False))
    return len(runs) - len(set(runs))
