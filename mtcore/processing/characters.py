"""Characters that a model cannot read, and text in capitals."""

import unicodedata
from collections.abc import Callable, Iterator

import regex

from mtcore.core.languages import primary_language
from mtcore.core.text import INVISIBLE_CHARACTERS, SPACED_LETTER
from mtcore.processing.markup import Piece

CanRead = Callable[[str], bool]  # takes one character

_REMOVE_INVISIBLE = dict.fromkeys(map(ord, INVISIBLE_CHARACTERS))
# NLLB, for one, has no typographic quotation marks or dashes.
_PLAIN_PUNCTUATION = {
    **dict.fromkeys("‘’‚‹›", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
}
_EMOJI = regex.compile(r"\p{Emoji_Presentation}|\p{Extended_Pictographic}\ufe0f|\u20e3")
# A word includes the signs that attach to it, as in `m²` and `Acme™`.
_WORD_OR_SYMBOL = regex.compile(
    rf"(?P<word>(?:{SPACED_LETTER}|[\p{{No}}™®©℠](?!\ufe0f))++)|\X", regex.V1
)
_DOTTED_I_LANGUAGES = ("tr", "az")


def normalize(text: str) -> str:
    """Composes accents with their letters, and removes soft hyphens and zero-width spaces."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.translate(_REMOVE_INVISIBLE))


def simplify_punctuation(text: str, can_read: CanRead) -> str:
    """Replaces each quotation mark or dash that the model cannot read with its ASCII form."""
    for character in _PLAIN_PUNCTUATION.keys() & set(text):
        if not can_read(character):
            text = text.replace(character, _PLAIN_PUNCTUATION[character])
    return text


def set_aside_unreadable(text: str, can_read: CanRead) -> Iterator[Piece]:
    """A word with an unreadable character becomes a placeholder, and a symbol becomes a code.

    An emoji is always set aside, because even a model that reads it often drops it.
    """
    unreadable = {character for character in set(text) if not can_read(character)}
    position = 0
    if unreadable or (not text.isascii() and _EMOJI.search(text)):
        for match in _WORD_OR_SYMBOL.finditer(text):
            if is_emoji(match[0]) or not unreadable.isdisjoint(match[0]):
                yield Piece("text", text[position : match.start()])
                is_word = match["word"] or match[0].isalpha()
                yield Piece("placeholder" if is_word else "code", match[0])
                position = match.end()
    yield Piece("text", text[position:])


def is_emoji(text: str) -> bool:
    return not text.startswith("<") and bool(_EMOJI.search(text))


def is_in_capitals(text: str) -> bool:
    """False for a short text that may be an abbreviation, such as `FAQ` or `EU VAT`."""
    if not text.isupper():
        return False
    words = regex.findall(r"\p{Lu}+", text)
    return len(words) > 2 or max(map(len, words), default=0) > 4


def to_sentence_case(text: str, language: str) -> str:
    first = regex.search(r"\w", text)
    kept = first.end() if first else 0
    rest = text[kept:]
    if primary_language(language) in _DOTTED_I_LANGUAGES:
        rest = rest.replace("I", "ı").replace("İ", "i")
    return text[:kept] + rest.lower()


def to_capitals(text: str, language: str) -> str:
    if primary_language(language) in _DOTTED_I_LANGUAGES:
        text = text.replace("i", "İ")
    return text.upper()
