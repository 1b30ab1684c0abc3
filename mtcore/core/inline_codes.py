"""The inline codes of a CAT file, as a stored segment spells them.

These are XLIFF 1.2's forms: `<g id="1">…</g>` for a pair, and `<x id="2"/>` for a lone code. Text
that was exported from XLIFF can also have `<bx id="3"/>` and `<ex id="3"/>`, which are lone codes.
"""

import re

INLINE_CODE = re.compile(r'<g id="(?P<paired>[^"<>]*)">|</g>|<[be]?x id="(?P<lone>[^"<>]*)"/>')


def remove_inline_codes(text: str) -> str:
    """The text that a reader sees. Text without inline codes is returned unchanged."""
    if "<" not in text or not INLINE_CODE.search(text):
        return text
    # A lone code can be a line break or a tab, so it must not join two words.
    pieces = INLINE_CODE.sub(lambda code: "" if code["lone"] is None else "\0", text)
    pieces = re.sub(r"(?<=[\w.,;:!?)])\0+(?=\w)", " ", pieces).replace("\0", "")
    return re.sub(" {2,}", " ", pieces).strip()
