"""Where Errata keeps its state."""

import os
from pathlib import Path

import platformdirs

from mtcore.core.errors import InputError


def errata_home() -> Path:
    home = os.environ.get("ERRATA_HOME") or platformdirs.user_data_dir("errata")
    return Path(home).expanduser().resolve()


def cache_budget() -> float:
    """In bytes."""
    given = os.environ.get("ERRATA_CACHE_GB") or "20"
    try:
        return float(given) * 1e9
    except ValueError:
        raise InputError(f"ERRATA_CACHE_GB must be a number, not {given!r}") from None
