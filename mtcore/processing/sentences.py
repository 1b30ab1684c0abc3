"""Finds the parts of a text that a model translates separately."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal

import regex
import sentencex

from mtcore.core.languages import primary_language

Unit = Literal["sentence", "line", "segment"]
Range = tuple[int, int]

# The places to divide a text that is too long, best first.
_CLAUSE_BOUNDARIES = [regex.compile(pattern) for pattern in (r"[;:；：]\s*", r"[,，、]\s*", r"\s+")]
_FULL_STOP_IN_WORD = regex.compile(r"(?<=\w\.)[A-Za-z\d]|(?<=\.)/")
_QUOTATION_MARK = regex.compile(r"""["“”„«»「」『』()（）]|(?<!\w)['‘’]|['‘’](?!\w)""")
_OPENING_MARKS = regex.compile(r"(?<=\s)(?:«\s*|\S+)$|[“「『（]$")


def split(text: str, language: str, unit: Unit, fits: Callable[[str], bool]) -> Iterator[Range]:
    """The offsets of each part, without the white space around it.

    A part that does not fit in the model is divided further, so that nothing is cut off.
    """
    lines = [(0, len(text))]
    if unit != "segment" and "\n" in text:
        lines = [line.span() for line in regex.finditer("[^\n]+", text)]
    for line in lines:
        if unit == "sentence" or not fits(text[slice(*line)]):
            for sentence in _sentences(text, line, language):
                yield from _divide_until_fits(text, sentence, fits)
        else:
            yield from _strip(text, line)


def _sentences(text: str, line: Range, language: str) -> Iterator[Range]:
    start, end = line
    cuts = [start]
    for first, last in _locate_sentences(text[start:end], language):
        sentence = text[start + first : start + last]
        cuts += [start + first + cut for cut in (0, *_cuts_in_quotations(sentence, language))]
    # A full stop with no space after it is usually in a name, such as `Case.Id` or `./run`.
    cuts[1:] = [cut for cut in cuts[1:] if not _FULL_STOP_IN_WORD.match(text, cut)]
    # Only the positions come from the splitter, so no text can be lost.
    for bounds in pairwise([*cuts, end]):
        yield from _strip(text, bounds)


def _locate_sentences(text: str, language: str) -> Iterator[Range]:
    position = 0
    for sentence in map(str.strip, sentencex.segment(primary_language(language), text)):
        if sentence and (start := text.find(sentence, position)) >= 0:
            position = start + len(sentence)
            yield start, position


def _cuts_in_quotations(sentence: str, language: str) -> Iterator[int]:
    """sentencex keeps a quotation or a bracket whole, even if it has many sentences."""
    unquoted, count = _QUOTATION_MARK.subn(" ", sentence)
    for (_, end), (start, _) in pairwise(_locate_sentences(unquoted, language) if count else ()):
        # `"Why?" he asked` and `(Why?), he asked` are each one sentence.
        if sentence[start].isalpha() and not sentence[start].islower():
            opening = _OPENING_MARKS.search(sentence, end, start)
            yield opening.start() if opening else start


def _divide_until_fits(text: str, part: Range, fits: Callable[[str], bool]) -> Iterator[Range]:
    start, end = part
    if end - start < 2 or fits(text[start:end]):
        yield part
        return
    middle, margin = (start + end) // 2, (end - start) // 4 + 1
    cut = middle
    for pattern in _CLAUSE_BOUNDARIES:
        if cuts := [match.end() for match in pattern.finditer(text, start + margin, end - margin)]:
            cut = min(cuts, key=lambda offset: abs(offset - middle))
            break
    for half in (*_strip(text, (start, cut)), *_strip(text, (cut, end))):
        yield from _divide_until_fits(text, half, fits)


def _strip(text: str, part: Range) -> Iterator[Range]:
    """Yields nothing if the part is blank."""
    start, end = part
    if stripped := text[start:end].strip():
        start = text.index(stripped[0], start)
        yield start, start + len(stripped)
