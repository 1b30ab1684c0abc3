"""Adds synthetic errors to clean translations, so that each error's span and severity are known."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from mtcore.core.languages import primary_language
from mtcore.core.segments import Segment, Severity, Span
from mtcore.core.text import TextToken, is_copy, tokenize

# For the languages in which one word can negate a sentence.
_NEGATION_WORDS = {
    "bg": "не", "ca": "no", "da": "ikke", "de": "nicht", "el": "δεν", "en": "not", "es": "no",
    "et": "ei", "fi": "ei", "fr": "pas", "he": "לא", "hi": "नहीं", "hr": "ne", "hu": "nem",
    "id": "tidak", "is": "ekki", "it": "non", "nb": "ikke", "nl": "niet", "no": "ikke",
    "pl": "nie", "pt": "não", "ro": "nu", "ru": "не", "sl": "ne", "sr": "не", "sv": "inte",
    "uk": "не", "vi": "không", "zh": "不", "ar": "لا", "ko": "안",
}  # fmt: skip


class CorruptedText(NamedTuple):
    text: str
    span: Span  # the error in `text`


class _ErrorInjector:
    """Adds one error to a clean translation. A method returns None if its error does not apply."""

    def __init__(self, segment: Segment, text: str, unrelated_text: str, rng: Random) -> None:
        self.segment = segment
        self.text = text
        self.unrelated_text = unrelated_text
        self.rng = rng
        self.tokens = tokenize(text)
        self.source_tokens = tokenize(segment.source)
        self.words = _words(self.tokens)
        # Chinese, for example, has no spaces between words.
        self.separator = " " if " " in text or len(self.words) < 3 else ""

    def change_number(self) -> CorruptedText | None:
        source_numbers = {token.value for token in self.source_tokens if token.kind == "number"}
        shared_numbers = [
            token
            for token in self.tokens
            if token.kind == "number" and token.value in source_numbers
        ]
        if not shared_numbers:
            return None
        number = self.rng.choice(shared_numbers)
        new_number = _change_digits(number.text, self.rng)
        if tokenize(new_number)[0].value in source_numbers:
            return None
        return self._replace(number.start, number.end, new_number, "critical")

    def change_name(self) -> CorruptedText | None:
        source_texts = {token.text for token in self.source_tokens}
        shared_names = [word for word in _likely_names(self.words) if word.text in source_texts]
        new_names = [
            word.text
            for word in _likely_names(tokenize(self.unrelated_text))
            if word.text not in source_texts
        ]
        if not (shared_names and new_names):
            return None
        name = self.rng.choice(shared_names)
        return self._replace(name.start, name.end, self.rng.choice(new_names), "critical")

    def flip_negation(self) -> CorruptedText | None:
        """Remove the first negation, or insert one if there is none."""
        negation = _NEGATION_WORDS.get(primary_language(self.segment.direction.target))
        if not negation or len(self.words) < 3:
            return None
        index = next((i for i, word in enumerate(self.words) if word.value == negation), None)
        if index is None:
            offset = self.rng.choice(self.words[2:]).start
            return self._replace(offset, offset, negation, "critical")
        if index == 0:
            return None
        # A removed word has no span, so the word before it is marked.
        previous, removed = self.words[index - 1], self.words[index]
        text = self.text[: removed.start].rstrip() + self.text[removed.end :]
        return CorruptedText(text, Span(previous.start, previous.end, "critical"))

    def copy_source(self) -> CorruptedText | None:
        source = self.segment.source
        if is_copy(source, self.text) or not _words(self.source_tokens):
            return None
        return self._replace(0, len(self.text), source, "critical")

    def copy_source_phrase(self) -> CorruptedText | None:
        source_words = _words(self.source_tokens)
        if min(len(source_words), len(self.words)) < 5:
            return None
        position = self.rng.random()
        word_count = self.rng.randint(2, 4)
        phrase = self.segment.source[slice(*_phrase_offsets(source_words, position, word_count))]
        if phrase in self.text:
            return None
        return self._replace(*_phrase_offsets(self.words, position, word_count), phrase, "major")

    def repeat_phrase(self) -> CorruptedText | None:
        if len(self.words) < 2:
            return None
        start, end = _phrase_offsets(self.words, self.rng.random(), self.rng.randint(1, 5))
        repetition = self.separator.join([self.text[start:end]] * self.rng.randint(1, 3))
        text = self.text[:end] + self.separator + repetition + self.text[end:]
        span_start = end + len(self.separator)
        severity: Severity = "major" if len(repetition) < 20 else "critical"
        return CorruptedText(text, Span(span_start, span_start + len(repetition), severity))

    def add_unrelated_text(self) -> CorruptedText | None:
        """Replace the text with the unrelated one, append that, or insert a phrase from it."""
        unrelated = self.unrelated_text
        unrelated_words = _words(tokenize(unrelated))
        if len(unrelated_words) < 3 or not self.words or unrelated == self.text:
            return None
        draw = self.rng.random()
        if draw < 0.25:
            return self._replace(0, len(self.text), unrelated, "critical")
        if draw < 0.5:
            text = self.text + self.separator + unrelated
            return CorruptedText(text, Span(len(text) - len(unrelated), len(text), "critical"))
        start, end = _phrase_offsets(unrelated_words, self.rng.random(), self.rng.randint(3, 7))
        phrase = unrelated[start:end]
        offset = self.rng.choice(self.words).start
        return None if phrase in self.text else self._replace(offset, offset, phrase, "critical")

    def replace_word(self) -> CorruptedText | None:
        long_words = [word for word in self.words if len(word.text) > 4]
        if not long_words:
            return None
        word = self.rng.choice(long_words)
        replacements = [
            candidate.text
            for candidate in _words(tokenize(self.unrelated_text))
            if candidate.text.istitle() == word.text.istitle()
            and len(candidate.text) > 4
            and candidate.text not in self.text
        ]
        return self._replace(word.start, word.end, self.rng.choice(replacements or [""]), "major")

    def truncate(self) -> CorruptedText | None:
        """Without this type of error, a policy could get a perfect reward by translating less."""
        if len(self.words) < 4:
            return None
        last_word = self.words[self.rng.randrange(len(self.words) * 2 // 3)]
        punctuation = self.tokens[-1].text if self.tokens[-1].kind == "punctuation" else ""
        text = self.text[: last_word.end] + punctuation
        return CorruptedText(text, Span(last_word.start, len(text), "critical"))

    def _replace(
        self, start: int, end: int, new_text: str, severity: Severity
    ) -> CorruptedText | None:
        """Replace `text[start:end]`. If that is empty, insert before the word at `start`."""
        if not new_text or new_text == self.text[start:end]:
            return None
        separator = self.separator if start == end else ""
        text = self.text[:start] + new_text + separator + self.text[end:]
        return CorruptedText(text, Span(start, start + len(new_text), severity))


# Run summaries store these keys, and seeded draws depend on their order.
ERROR_TYPES: dict[str, Callable[[_ErrorInjector], CorruptedText | None]] = {
    "number": _ErrorInjector.change_number,
    "name": _ErrorInjector.change_name,
    "negation": _ErrorInjector.flip_negation,
    "untranslated": _ErrorInjector.copy_source,
    "partly_untranslated": _ErrorInjector.copy_source_phrase,
    "repeated": _ErrorInjector.repeat_phrase,
    "invented": _ErrorInjector.add_unrelated_text,
    "wrong_word": _ErrorInjector.replace_word,
    "cut_short": _ErrorInjector.truncate,
}


def inject_error(
    error_type: str, segment: Segment, text: str, unrelated_text: str, rng: Random
) -> CorruptedText | None:
    """Add one error to `text`, or return None if this type of error does not apply to it.

    `unrelated_text` is any other sentence in the target language. Wrong words are taken from it.
    """
    return ERROR_TYPES[error_type](_ErrorInjector(segment, text, unrelated_text, rng))


def randomise_numbers(source: str, text: str, rng: Random) -> tuple[str, str]:
    """Give a clean pair new numbers, the same on both sides. A pair that shares none gets one.

    Few sentences have a number, so a model would otherwise memorise those sentences and never learn
    to compare numbers.
    """
    source_tokens, text_tokens = tokenize(source), tokenize(text)
    source_numbers = dict.fromkeys(token.value for token in source_tokens if token.kind == "number")
    text_numbers = {token.value for token in text_tokens if token.kind == "number"}
    replacements = {
        number: _random_number(rng)
        for number in source_numbers
        if number in text_numbers and number.isdecimal()
    }
    position = rng.random()
    inserted_number = _random_number(rng)

    def rewrite(sentence: str, tokens: list[TextToken]) -> str:
        if not replacements and tokens:
            offset = tokens[int(position * len(tokens))].start
            return f"{sentence[:offset].rstrip()} {inserted_number} {sentence[offset:]}".strip()
        for token in reversed(tokens):
            if token.kind == "number" and token.value in replacements:
                sentence = (
                    sentence[: token.start] + replacements[token.value] + sentence[token.end :]
                )
        return sentence

    return rewrite(source, source_tokens), rewrite(text, text_tokens)


def _change_digits(number: str, rng: Random) -> str:
    """Change either one digit or all of them. The digits stay in the same script."""
    digit_indices = [index for index, character in enumerate(number) if character.isdecimal()]
    characters = list(number)
    for index in digit_indices if rng.random() < 0.5 else [rng.choice(digit_indices)]:
        digit = int(number[index])
        lowest = 1 if index == 0 else 0  # no leading zero
        new_digit = rng.choice([other for other in range(lowest, 10) if other != digit])
        characters[index] = chr(ord(number[index]) - digit + new_digit)
    return "".join(characters)


def _random_number(rng: Random) -> str:
    low, high = rng.choice([(1, 12), (10, 99), (10, 99), (100, 999), (1900, 2040), (1, 99999)])
    return str(rng.randint(low, high))


def _words(tokens: Sequence[TextToken]) -> list[TextToken]:
    return [token for token in tokens if token.kind == "word"]


def _likely_names(tokens: Sequence[TextToken]) -> list[TextToken]:
    """The capitalised words of three or more letters, except at the start of the sentence."""
    return [word for word in _words(tokens[1:]) if word.text.istitle() and len(word.text) > 2]


def _phrase_offsets(
    words: Sequence[TextToken], position: float, word_count: int
) -> tuple[int, int]:
    """The start and end of up to `word_count` words, at a relative `position` from 0 to 1."""
    first = int(position * max(len(words) - word_count + 1, 1))
    return words[first].start, words[min(first + word_count, len(words)) - 1].end
