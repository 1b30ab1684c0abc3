"""Builds a segment's translation from its template and the translations of its sentences."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import regex

from mtcore.core.languages import Direction, primary_language
from mtcore.core.text import FORMAT_FIELD, SPACED_LETTER, STAND_IN_PREFIX, TAG, TOKEN_PATTERN
from mtcore.processing import icu
from mtcore.processing.characters import to_capitals
from mtcore.processing.escapes import add_accelerator, escape, find_escapes
from mtcore.processing.projection import Projection, Word, gap_scores
from mtcore.processing.template import Element, IcuBranch, Sentence, Template
from mtcore.processing.word_alignment import Attention, align_words

# A model sometimes changes the case of a stand-in, or puts a space in it.
_STAND_IN = regex.compile(
    rf"(?<![{SPACED_LETTER}--\d])(?i:{STAND_IN_PREFIX}) ?\d+|{STAND_IN_PREFIX}\d+", regex.V1
)
_MARKUP = regex.compile(rf"{TAG}|{FORMAT_FIELD}|[<>{{}}]", regex.V1)
_PERCENT_ENCODING = r"%\p{AHex}{2}(?<=://\S*)"  # in a URL
# Not `%Y` or `%n`, which take no argument from a list.
_PRINTF = rf"%%|(?=%[^{{])(?!{_PERCENT_ENCODING})(?:{FORMAT_FIELD})(?<=[sdiufeEgGxXocr@])"
_PRINTF_FIELD = regex.compile(_PRINTF, regex.V1)
_UNNAMED_FIELD = regex.compile(
    rf"(?!%(?:\(|#@|\d+\$))(?:{_PRINTF})|(?=\{{[}}:!])(?:{FORMAT_FIELD})", regex.V1
)
_ICU_QUOTE = regex.compile(r"(?<!['=])'(?=[{}#])")
_NO_SPACE_BETWEEN_SENTENCES = ("zh", "yue", "ja")


@dataclass(frozen=True)
class Draft:
    """The model's translation of one sentence."""

    text: str
    attention: Attention | None = None


def needs_alignment(sentence: Sentence, text: str) -> bool:
    """Whether there is a tag to place, or a placeholder that the model has dropped."""
    if sentence.elements or not sentence.placeholders:
        return bool(sentence.elements)
    written = {_stand_in_of(word[0]) for word in _words(text)}
    return not written.issuperset(map(sentence.stand_in, sentence.placeholders))


class Postprocessor:
    def __init__(
        self, source: str, direction: Direction, protect: bool, drafts: Mapping[Sentence, Draft]
    ) -> None:
        self._source, self._target_language = source, direction.target
        self._protect, self._drafts = protect, drafts
        self._escapes = find_escapes(source) if protect else {}
        self._is_printf = protect and bool(_PRINTF_FIELD.search(source))

    def translation(self, template: Template) -> str:
        text = self._fill(template)
        if not self._protect:
            return text
        if not _ICU_QUOTE.search(self._source) and icu.ARGUMENT_PATTERN.search(self._source):
            text = _ICU_QUOTE.sub("’", text)  # this apostrophe would start quoted text
        return _keep_order_of_unnamed_fields(self._source, text)

    def _fill(self, template: Template) -> str:
        text = ""
        gap = None  # the text since the last sentence
        for part in template:
            if isinstance(part, Sentence):
                text += self._between_sentences(gap) if gap is not None else ""
                text += self._restore(part)
                gap = ""
                continue
            copied = self._fill(part.parts) if isinstance(part, IcuBranch) else part
            if gap is None:
                text += copied
            else:
                gap += copied
        return text + (gap or "")

    def _between_sentences(self, gap: str) -> str:
        if primary_language(self._target_language) in _NO_SPACE_BETWEEN_SENTENCES:
            return "" if gap == " " else gap
        return gap or " "

    def _restore(self, sentence: Sentence) -> str:
        draft = self._drafts[sentence]
        if not self._protect and not sentence.elements:
            return draft.text
        text = draft.text
        if sentence.accelerator:
            text = add_accelerator(text, sentence.accelerator)
        if not (sentence.elements or sentence.placeholders or _MARKUP.search(text)):
            return self._escape(text, sentence)

        cuts = _cuts_in_words(sentence)
        source_spans, spans = _word_spans(sentence.text, cuts), _word_spans(text, cuts)
        words = [
            Word(text[start:end], text[end:next_start])
            for (start, end), (next_start, _) in pairwise([*spans, (len(text), len(text))])
        ]
        alignment = align_words(sentence.text, source_spans, text, spans, draft.attention)
        words, alignment = self._restore_placeholders(sentence, source_spans, words, alignment)
        return Projection(sentence.text, source_spans, words, alignment).render(sentence.elements)

    def _restore_placeholders(
        self,
        sentence: Sentence,
        source_spans: list[tuple[int, int]],
        words: list[Word],
        alignment: np.ndarray,
    ) -> tuple[list[Word], np.ndarray]:
        """Each placeholder appears once, even if the model has dropped or repeated its stand-in."""
        missing = {sentence.stand_in(item): item for item in sentence.placeholders}
        stand_ins = set(missing)
        source_ends = [end for _, end in source_spans]
        identity = np.eye(len(source_spans))
        kept: list[Word] = []
        rows = []
        for word, row in zip(words, alignment, strict=True):
            stand_in = _stand_in_of(word.text)
            if placeholder := missing.pop(stand_in, None):
                kept.append(Word(self._fill(placeholder.parts), word.space_after))
                rows.append(identity[np.searchsorted(source_ends, placeholder.end)])
            elif stand_in in stand_ins or self._is_invented_markup(word.text, sentence):
                if kept:
                    kept[-1].space_after = kept[-1].space_after or word.space_after
            else:
                kept.append(Word(self._escape(word.text, sentence), word.space_after))
                rows.append(row)
        for placeholder in missing.values():
            column = int(np.searchsorted(source_ends, placeholder.end))
            current = np.reshape(rows, (len(rows), len(source_spans)))
            gap = int(gap_scores(current, column - 1, column + 1).argmax())
            space_after = " "
            if gap:
                space_after, kept[gap - 1].space_after = kept[gap - 1].space_after, " "
            kept.insert(gap, Word(self._fill(placeholder.parts), space_after))
            rows.insert(gap, identity[column])
        return kept, np.reshape(rows, (len(rows), len(source_spans)))

    def _is_invented_markup(self, word: str, sentence: Sentence) -> bool:
        return self._protect and bool(_MARKUP.fullmatch(word)) and word not in sentence.text

    def _escape(self, text: str, sentence: Sentence) -> str:
        """Writes the model's own text as the source writes its text."""
        if sentence.in_capitals:
            text = to_capitals(text, self._target_language)
        if self._is_printf and "%" not in sentence.text:
            text = text.replace("%", "%%")
        return escape(text, self._escapes)


def _words(text: str) -> Iterator[regex.Match[str]]:
    """A stand-in is always a word of its own, even in `<X1>` or `X1@example.com`."""
    position = 0
    for stand_in in _STAND_IN.finditer(text):
        yield from TOKEN_PATTERN.finditer(text, position, stand_in.start())
        yield stand_in
        position = stand_in.end()
    yield from TOKEN_PATTERN.finditer(text, position)


def _cuts_in_words(sentence: Sentence) -> dict[str, list[int]]:
    """The offsets at which markup divides each word of the source, as in `10<sup>3</sup>`."""
    offsets = {*_tag_offsets(sentence.elements), *(item.end for item in sentence.placeholders)}
    return {
        word[0]: cuts
        for word in _words(sentence.text)
        if (cuts := [cut for cut in range(1, len(word[0])) if word.start() + cut in offsets])
    }


def _tag_offsets(elements: list[Element]) -> Iterator[int]:
    for element in elements:
        yield from (element.start, element.end, *_tag_offsets(element.children))


def _word_spans(text: str, cuts: dict[str, list[int]]) -> list[tuple[int, int]]:
    """A word that the model has copied is divided where tags divide it in the source."""
    return [
        (word.start() + start, word.start() + end)
        for word in _words(text)
        for start, end in pairwise([0, *cuts.get(word[0], ()), len(word[0])])
    ]


def _stand_in_of(word: str) -> str:
    return word.replace(" ", "").upper()


def _keep_order_of_unnamed_fields(source: str, text: str) -> str:
    """A program fills `%s` and `{}` in order, so a translation must not exchange `%s` and `%d`."""
    if "%" not in source and "{" not in source:
        return text
    fields = [match[0] for match in _UNNAMED_FIELD.finditer(source) if match[0] != "%%"]
    remaining = iter(fields)
    return _UNNAMED_FIELD.sub(
        lambda match: match[0] if match[0] == "%%" else next(remaining, match[0]), text
    )
