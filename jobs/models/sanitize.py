"""Replaces NUL characters, which PostgreSQL rejects but a file or a model's output may have."""

from typing import Any


def replace_nul(value: Any) -> Any:
    """Replace each NUL in JSON data with U+FFFD. Character offsets into its texts stay valid."""
    if isinstance(value, dict):
        return {replace_nul(key): replace_nul(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(replace_nul, value))
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
