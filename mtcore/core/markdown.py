"""Puts users' text into Markdown."""

import re

# An underscore inside a word has no meaning in Markdown.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    """The text on one line, with a backslash before each character that would be markup."""
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))
