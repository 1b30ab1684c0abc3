"""Finds text that a spreadsheet would run as a formula, and escapes it with an apostrophe."""

import re

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")


def is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text))


def escape_formula(text: str) -> str:
    """Text that already looks escaped gets another apostrophe, so that unescaping is exact."""
    return f"'{text}" if is_formula(text.lstrip("'")) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and is_formula(text.lstrip("'")) else text
