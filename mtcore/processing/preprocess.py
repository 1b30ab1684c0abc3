"""Turns a segment into a template: plain sentences, with their tags and placeholders set aside."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, count, groupby, pairwise

import regex

from mtcore.core.text import SPACED_LETTER, STAND_IN_PREFIX
from mtcore.processing import characters, icu, sentences
from mtcore.processing.characters import CanRead
from mtcore.processing.escapes import find_escapes, remove_accelerator, unescape
from mtcore.processing.markup import Piece, parse_lines, parse_markup, tag_name
from mtcore.processing.template import Element, IcuBranch, Placeholder, Sentence, Template

_WORD_KINDS = ("placeholder", "icu")
_ATTACHES_TO_CODE = regex.compile(rf"{SPACED_LETTER}|[.,;:!?]", regex.V1)
_LETTER_OR_DIGIT = regex.compile(SPACED_LETTER, regex.V1)
_COUNT = regex.compile(
    r"#|%(?:\(\w+\)|\d+\$)?l*[diu]|%\((?:count|num)\)s|\{+ ?(?:count|n|num) ?\}+"
)
_NEWLINES = ("\n", "\r\n", r"\n", r"\r\n")
_LETTER = regex.compile(r"\p{L}")


@dataclass(frozen=True)
class Preprocessor:
    language: str
    unit: sentences.Unit
    protect: bool  # whether tags, placeholders and unreadable characters are set aside
    can_read: CanRead
    fits: Callable[[str], bool]  # whether the model can read the whole of a text
    is_source: bool = True  # a reference keeps its case and its punctuation

    def template(self, text: str, in_plural: bool = False, depth: int = 0) -> Template:
        pieces = self._pieces(text, in_plural, depth) if self.protect else parse_lines(text)
        _classify(pieces)
        visible = "".join(map(_visible_text, pieces))
        ranges = list(sentences.split(visible, self.language, self.unit, self.fits))
        pieces = _cut(pieces, sorted({offset for bounds in ranges for offset in bounds}))
        starts = [0, *accumulate(len(_visible_text(piece)) for piece in pieces)]

        template: Template = []
        position = 0
        for start, end in ranges:
            first, last = bisect_right(starts, start) - 1, bisect_left(starts, end)
            words = (piece.text for piece in pieces[first:last] if piece.kind == "text")
            if self.protect and not any(map(_LETTER.search, words)):
                continue  # a model that is given only numbers or placeholders invents text
            before, inside, after, position = _with_partner_tags(pieces, position, first, last)
            template += self._copied(before, in_plural, depth)
            template.append(self._sentence(inside, in_plural, depth))
            template += after
        return template + self._copied(pieces[position:], in_plural, depth)

    def _pieces(self, text: str, in_plural: bool, depth: int) -> list[Piece]:
        pieces: list[Piece] = []
        parsed = parse_markup(text, in_plural)
        escapes = find_escapes(text, in_icu_branch=depth > 0)
        for is_text, group in groupby(parsed, lambda piece: piece.kind == "text"):
            if not is_text:
                pieces += group
                continue
            plain = characters.normalize(unescape("".join(piece.text for piece in group), escapes))
            if self.is_source:
                plain = characters.simplify_punctuation(plain, self.can_read)
            pieces += characters.set_aside_unreadable(plain, self.can_read)
        return [piece for piece in pieces if piece.text]

    def _copied(self, pieces: list[Piece], in_plural: bool, depth: int) -> Template:
        """The pieces unchanged, except for the branches of ICU arguments."""
        template: Template = []
        for piece in pieces:
            position = 0
            if piece.kind == "icu" and depth < icu.MAX_DEPTH:
                argument = icu.parse_argument(piece.text)
                for selector, start, end in argument.branches:
                    message = piece.text[start:end]
                    parts = self.template(message, in_plural or argument.is_plural, depth + 1)
                    template += [piece.text[position:start], IcuBranch(selector, parts)]
                    position = end
            template.append(piece.text[position:])
        return template

    def _sentence(self, pieces: list[Piece], in_plural: bool, depth: int) -> Sentence:
        words = " ".join(piece.text for piece in pieces if piece.kind == "text")
        recases = self.protect and self.is_source and characters.is_in_capitals(words)
        sentence = Sentence("", in_capitals=recases)
        stand_ins = _unused_stand_ins(words)
        # A model writes `X1-Dateien` for `X1 files`, so a count gets a number if none is there.
        numbers = stand_ins if regex.search(r"\d", words) else map(str, count(27, 10))
        root = Element("", 0, 0)
        open_elements = [root]
        members = set(pieces)
        for piece in _join_placeholders(pieces):
            offset = len(sentence.text)
            is_paired = piece.partner in members
            if piece.kind in _WORD_KINDS:
                sentence.text += next(numbers if _COUNT.fullmatch(piece.text) else stand_ins)
                name = icu.parse_argument(piece.text).header if piece.kind == "icu" else piece.text
                parts = self._copied([piece], in_plural, depth)
                sentence.placeholders.append(Placeholder(name, parts, offset, len(sentence.text)))
            elif piece.kind == "text":
                sentence.text += self._plain_text(piece.text, sentence)
            elif piece.kind == "close" and is_paired:
                element = open_elements.pop()
                element.closing, element.end = piece.text, offset
            else:
                is_space = piece.is_space or piece.kind == "break"
                element = Element(piece.text, offset, offset, is_space=is_space)
                open_elements[-1].children.append(element)
                if piece.kind == "open" and is_paired:
                    open_elements.append(element)
                if is_space and not sentence.text.endswith(" "):
                    sentence.text += " "
        sentence.elements = root.children
        return sentence

    def _plain_text(self, text: str, sentence: Sentence) -> str:
        if sentence.text.endswith(" "):  # the space on the other side of a tag
            text = text.lstrip(" ")
        if self.protect and not sentence.accelerator:
            text, sentence.accelerator = remove_accelerator(text)
        if not sentence.in_capitals:
            return text
        # A letter in front shows that this is not the start of the sentence.
        context = "a" if _LETTER_OR_DIGIT.search(sentence.text) else ""
        return characters.to_sentence_case(context + text, self.language)[len(context) :]


def _visible_text(piece: Piece) -> str:
    """What the sentence splitter reads in the place of a piece."""
    if piece.kind == "text":
        return piece.text
    if piece.kind in _WORD_KINDS:
        return f"{STAND_IN_PREFIX}1"
    if piece.kind == "break":
        return "\n"
    return " " if piece.is_space else ""


def _classify(pieces: list[Piece]) -> None:
    """Decides by its neighbours whether a code is a word, and whether a break ends a sentence."""
    if len(pieces) == 1 and pieces[0].kind == "text":
        return
    visible = [_visible_text(piece) for piece in pieces]
    text = "".join(visible)
    for index, end in enumerate(accumulate(map(len, visible))):
        piece = pieces[index]
        start = end - len(visible[index])
        before, after = text[max(start - 8, 0) : start], text[end : end + 8]
        if piece.kind == "code":
            _classify_code(piece, before, after)
        elif piece.kind == "break":
            is_single_line = piece.text.strip(" ") in _NEWLINES or tag_name(piece.text) == "br"
            is_mid_sentence = regex.search(r"[\w,] *$", before) and after.lstrip(" ")[:1].islower()
            if is_single_line and is_mid_sentence:
                piece.kind, piece.is_space = "lone", True
        elif piece.kind == "open" and index and pieces[index - 1].kind == "close":
            # `<b>File</b><b>Open</b>` has two words, but `<b>Fi</b><b>le</b>` has one.
            piece.is_space = before[-1:].islower() and after[:1].isupper()


def _classify_code(piece: Piece, before: str, after: str) -> None:
    next_character = after.lstrip(" ")[:1]
    is_before_sentence = next_character in ("", "\n") or next_character.isupper()
    is_after_sentence = before.rstrip(" ")[-1:] in ("", "\n", ".", "!", "?")
    touches_left = bool(_ATTACHES_TO_CODE.match(before[-1:]))
    touches_right = bool(_LETTER_OR_DIGIT.match(after))
    if characters.is_emoji(piece.text) and (is_before_sentence or not before):
        piece.kind = "break"
    elif touches_left or touches_right or (is_after_sentence and is_before_sentence):
        piece.kind = "lone"
        piece.is_space = touches_right and bool(before[-1:].strip()) and before[-1] not in "([\"'“"
    else:
        piece.kind = "placeholder"


def _cut(pieces: list[Piece], offsets: list[int]) -> list[Piece]:
    """Divides the text pieces at these offsets of the visible text."""
    result = []
    start = 0
    for piece in pieces:
        end = start + len(_visible_text(piece))
        cuts = offsets[bisect_right(offsets, start) : bisect_left(offsets, end)]
        if piece.kind == "text":
            bounds = pairwise([start, *cuts, end])
            result += [
                Piece("text", piece.text[left - start : right - start]) for left, right in bounds
            ]
        else:
            result.append(piece)
        start = end
    return [piece for piece in result if piece.text]


def _with_partner_tags(
    pieces: list[Piece], position: int, first: int, last: int
) -> tuple[list[Piece], list[Piece], list[str], int]:
    """Extends the sentence `pieces[first:last]` over the tags next to it that pair with its own.

    Returns the pieces from `position` up to the sentence, the sentence's pieces, the white space
    that was moved out of its end, and the index of the next piece.
    """
    first = max(first, position)
    partners = {piece.partner for piece in pieces[first:last]}
    start, end = first, last
    for index in range(first - 1, position - 1, -1):
        if not _is_blank(pieces[index]):
            break
        if pieces[index] in partners:
            start = index
    for index in range(last, len(pieces)):
        if not _is_blank(pieces[index]):
            break
        if pieces[index] in partners:
            end = index + 1

    def spaces(edge: list[Piece]) -> list[Piece]:
        return [piece for piece in edge if piece.kind == "text"]

    def tags(edge: list[Piece]) -> list[Piece]:
        return [piece for piece in edge if piece.kind != "text"]

    leading, trailing = pieces[start:first], pieces[last:end]
    return (
        pieces[position:start] + spaces(leading),
        tags(leading) + pieces[first:last] + tags(trailing),
        [piece.text for piece in spaces(trailing)],
        end,
    )


def _is_blank(piece: Piece) -> bool:
    return piece.kind != "break" and not _visible_text(piece).strip()


def _join_placeholders(pieces: list[Piece]) -> Iterator[Piece]:
    """Joins placeholders that are written together, such as `%d%%` and `{hour}:{minute}`."""
    pending = None
    for index, piece in enumerate(pieces):
        is_placeholder = piece.kind == "placeholder"
        if pending and piece.kind == "text":
            is_between = index + 1 < len(pieces) and pieces[index + 1].kind == "placeholder"
            if is_between and regex.fullmatch(r"[\d.:/_-]+", piece.text):
                is_placeholder = True
            elif digits := regex.match(r"\d+", piece.text):  # they would change the stand-in
                pending.text += digits[0]
                piece = Piece("text", piece.text[digits.end() :])
        if is_placeholder:
            pending = Piece("placeholder", (pending.text if pending else "") + piece.text)
            continue
        if pending:
            yield pending
        pending = None
        yield piece
    if pending:
        yield pending


def _unused_stand_ins(text: str) -> Iterator[str]:
    folded = text.upper().replace(" ", "")  # as they are compared in a translation
    stand_ins = (f"{STAND_IN_PREFIX}{number}" for number in count(1))
    return (stand_in for stand_in in stand_ins if stand_in not in folded)
