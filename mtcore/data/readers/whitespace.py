"""Separates the white space that belongs to an XML segment from the layout of its file."""

import re
from collections.abc import Mapping

_ASCII_WHITESPACE = re.compile(r"[ \t\r\n]+")


def has_irregular_whitespace(text: str) -> bool:
    """Whether it has any ASCII white space but single spaces. This is faster than a pattern."""
    return "  " in text or "\n" in text or "\t" in text or "\r" in text


def preserves_whitespace(*scopes: Mapping[str, str]) -> bool:
    """`scopes` are the attributes of an element's ancestors, the root first, and then its own."""
    values = (scope["xml:space"] for scope in reversed(scopes) if "xml:space" in scope)
    return next(values, None) == "preserve"


def collapse_whitespace(text: str) -> str:
    """Replaces each run of ASCII white space with one space."""
    return _ASCII_WHITESPACE.sub(" ", text) if has_irregular_whitespace(text) else text


def collapse_indentation(text: str) -> str:
    """Like `collapse_whitespace`, but it keeps line breaks unless the next line is indented."""
    return _ASCII_WHITESPACE.sub(
        lambda run: "\n" * run[0].count("\n") if run[0].endswith("\n") else " ", text
    )
