"""Characters that a segment writes in a special way, and the keyboard accelerator of a label."""

import regex

from mtcore.core.text import STAND_IN_PREFIX

_ESCAPE_SEQUENCES = {
    "&": ("&amp;", "&#38;"),
    '"': ("&quot;", "&#34;", '\\"'),
    "'": ("&apos;", "&#39;", "&#039;", "&#x27;", "\\'"),
}
_MESSAGE_FORMAT_ARGUMENT = regex.compile(r"\{\w+[,}]")
_SINGLE_APOSTROPHE = regex.compile(r"(?<!')'(?!')")
_HTML_TAG = regex.compile(r"</(?!g>)\w")
_BARE_AMPERSAND = regex.compile(r"&(?!#?\w+;)")
# `&File`, `E&xit` and `ファイル(&F)`, but not `AT&T`.
_ACCELERATOR = regex.compile(
    r"\(&(?P<key>[A-Z])\)|(?:(?<!\S)&(?=\p{L}{2})|(?<=\b\p{Lu}\p{Ll}*)&(?=\p{Ll}))(?=(?P<key>.))"
)
_KEYBOARD_LETTER = r"[A-Za-z\p{Cyrillic}\p{Greek}\p{Arabic}\p{Hebrew}]"
_MAX_LABEL_WORDS = 8


def find_escapes(source: str, in_icu_branch: bool = False) -> dict[str, str]:
    """The escape sequence that the source uses for each special character."""
    escapes = {
        character: sequence
        for character, sequences in _ESCAPE_SEQUENCES.items()
        for sequence in sequences
        if sequence in source
    }
    if _HTML_TAG.search(source) and not _BARE_AMPERSAND.search(source):
        escapes.setdefault("&", "&amp;")
    is_doubled = "''" in source and not _SINGLE_APOSTROPHE.search(source)
    if is_doubled and (in_icu_branch or _MESSAGE_FORMAT_ARGUMENT.search(source)):
        escapes["'"] = "''"
    return escapes


def unescape(text: str, escapes: dict[str, str]) -> str:
    for character, sequence in escapes.items():
        text = text.replace(sequence, character)
    return text


def escape(text: str, escapes: dict[str, str]) -> str:
    """An escape sequence that is already in the text is not escaped again."""
    return unescape(text, escapes).translate(str.maketrans(escapes)) if escapes else text


def remove_accelerator(text: str) -> tuple[str, str]:
    """The text without its accelerator's mark, and the key. The key is empty if there is none."""
    is_label = text.count("&") == 1 and len(text.split()) <= _MAX_LABEL_WORDS
    if is_label and (match := _ACCELERATOR.search(text)):
        return text[: match.start()] + text[match.end() :], match["key"]
    return text, ""


def add_accelerator(text: str, key: str) -> str:
    """Marks the same letter if the text has it, or else the first that is on a keyboard."""
    for letter in (key, f"(?i:{key})", _KEYBOARD_LETTER):
        if match := regex.search(rf"(?!(?i:{STAND_IN_PREFIX}) ?\d){letter}", text):
            return f"{text[: match.start()]}&{text[match.start() :]}"
    label = text.rstrip(".…:：")
    return f"{label}(&{key.upper()}){text[len(label) :]}"
