"""Divides a segment into text, tags and placeholders."""

import html
from collections import Counter
from dataclasses import dataclass
from typing import Literal, cast

import regex

from mtcore.core.text import ADDRESS, FORMAT_FIELD, TAG
from mtcore.processing import icu

Kind = Literal[
    "text",
    "placeholder",  # stands for a word, such as `%s`
    "icu",  # a plural or select argument: a placeholder that has text to translate inside it
    "open",  # `open` and `close` are the two tags of a pair around some text
    "close",
    "lone",  # has a position but is not a word, such as a bookmark
    "break",  # a line break or a block tag, which ends a sentence
    "code",  # a lone tag or a symbol; its neighbours decide which of the kinds above it is
]

ENTITY = r"&(?:amp;)?(?:[A-Za-z]\w{1,30}|#\d{1,7}|#[xX]\p{AHex}{1,6});|\\u\p{AHex}{4}"
# The text in these elements is not translated. Android's strings use `xliff:g`.
_CODE_ELEMENT = (
    r"<(?P<code_name>code|codeph|pre|samp|script|style|xliff:g)(?: [^<>]*)?(?<!/)>"
    r".*?</(?P=code_name)>"
)
_CODE_SPAN = r"(?<![\w`])(?P<ticks>`++)[^`]++(?P=ticks)(?!\w)"
_WINDOWS_PATH = r"""(?:\b[A-Za-z]:|%\w+%|(?<!\S)\\)\\(?:(?!\b[.!?]\\n)[^\s<>"])*[\w\\}]"""
# Turkish writes 5% as `%5`, so the other markers count only in a text that has `%1`.
_QT_MARKER = r"(?<!\d)%L?(?:1|[2-9](?:(?<=%L?1\D.{0,999})|(?=.{0,999}%L?1(?!\d))))(?![.,]?\d|\$)"
_LINK_END = r"""\]\((?:[^()\s]|\([^()\s]*\))++(?: "[^"]*")?\)"""
_MARKDOWN = (
    rf"(?P<open>!?\[(?=[^\[\]]*+{_LINK_END})|(?<![*A-Za-z\d])\*\*(?=[\w%{{\[`<][^*]*+\*\*))"
    rf"|(?P<close>{_LINK_END}|\*\*(?<=\*\*[\w%{{\[`<][^*]*\*\*))"
)
_LINE_BREAK = r"[\n\r\t\v\f\x85\u2028\u2029]\s*"
_MARKUP = regex.compile(
    rf"(?P<icu>{icu.ARGUMENT})"
    rf"|(?P<placeholder>{_CODE_ELEMENT}|{_CODE_SPAN}|{_WINDOWS_PATH}|{ADDRESS}"
    rf"|{FORMAT_FIELD}|{_QT_MARKER}|%%|'[{{}}]'|@string/\w+)"
    rf"|(?P<break>{_LINE_BREAK}|(?:\\[nrt])+|<!\[CDATA\[|\]\]>)"
    rf"|(?P<tag>{TAG})|(?P<entity>{ENTITY})|{_MARKDOWN}|(?P<code>\{{\{{?|\}}\}}?)",
    regex.V1 | regex.DOTALL,
)
_MARKUP_CHARACTER = regex.compile(r"[%{}<&/@$`*\]\\\n\r\t\v\f\x85\u2028\u2029]")
_TAG_NAME = regex.compile(r"</?([^\s/>]+)")
_BLOCK_TAGS = {
    *("p", "div", "hr", "blockquote", "section", "ul", "ol", "li", "dl", "dt", "dd"),
    *("table", "tr", "td", "th", "caption", "title", "h1", "h2", "h3", "h4", "h5", "h6"),
}
_MAX_DEPTH = 32  # deeper tags keep their order, but are not placed as pairs


@dataclass(eq=False, slots=True)
class Piece:
    kind: Kind
    text: str
    partner: "Piece | None" = None  # the other tag of a pair
    is_space: bool = False  # whether it separates the words on its two sides


def parse_lines(text: str) -> list[Piece]:
    """Finds only the line breaks."""
    parts = regex.split(f"({_LINE_BREAK})", text)
    return [Piece("break" if index % 2 else "text", part) for index, part in enumerate(parts)]


def parse_markup(text: str, in_plural: bool = False) -> list[Piece]:
    """Joining the pieces gives the text again, except that some entities are decoded."""
    pieces = []
    position = 0
    for match in _MARKUP.finditer(text) if _MARKUP_CHARACTER.search(text) else ():
        pieces += _text_pieces(text[position : match.start()], in_plural)
        pieces.append(_markup_piece(match))
        position = match.end()
    pieces += _text_pieces(text[position:], in_plural)
    _pair_tags(pieces)
    return pieces


def tag_name(tag: str) -> str:
    match = _TAG_NAME.match(tag)
    if match:
        return match[1].lower()
    return "**" if tag == "**" else ""  # the two ends of a Markdown link have no name


def _text_pieces(text: str, in_plural: bool) -> list[Piece]:
    parts = regex.split("(#)", text) if in_plural else [text]
    return [
        Piece("placeholder" if index % 2 else "text", part)
        for index, part in enumerate(parts)
        if part
    ]


def _markup_piece(match: regex.Match[str]) -> Piece:
    text = match[0]
    if match.lastgroup not in ("tag", "entity"):
        return Piece(cast(Kind, match.lastgroup), text)
    if match["entity"]:
        character = html.unescape(text)
        is_text = character.isalpha() or character in set("&\"'‘’“”")
        return Piece("text", character) if is_text else Piece("code", text)
    name = tag_name(text)
    if name == "br" or name in _BLOCK_TAGS:
        return Piece("break", text)
    if name in ("bx", "ex") or text.startswith(("<!", "<?")):
        return Piece("lone", text)
    if text.endswith("/>"):
        return Piece("code", text)
    return Piece("close" if text.startswith("</") else "open", text)


def _pair_tags(pieces: list[Piece]) -> None:
    """Pairs the tags that nest properly. Any other tag is treated as a lone one."""
    open_tags: list[Piece] = []
    open_names: Counter[str] = Counter()
    for piece in pieces:
        if piece.kind == "open":
            open_tags.append(piece)
            open_names[tag_name(piece.text)] += 1
        elif piece.kind == "close":
            piece.kind, name = "lone", tag_name(piece.text)
            while open_names[name]:
                opening = open_tags.pop()
                open_names[tag_name(opening.text)] -= 1
                if tag_name(opening.text) != name or len(open_tags) >= _MAX_DEPTH:
                    opening.kind = "lone"
                else:
                    piece.kind, piece.partner, opening.partner = "close", opening, piece
                if tag_name(opening.text) == name:
                    break
    for piece in open_tags:  # such as `<img src="…">`, or `<name>` in a usage message
        piece.kind = "code"
