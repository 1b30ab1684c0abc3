"""PostgreSQL stores no NUL character, which a user's file or a model's output can hold."""

from typing import Any


def replace_nul(value: Any) -> Any:
    """JSON with each NUL replaced by U+FFFD, so that offsets into its texts still hold."""
    if isinstance(value, dict):
        return {replace_nul(key): replace_nul(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(replace_nul, value))
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
