"""The folder that holds Errata's state, and the size limit of the cache in it."""

import os
from pathlib import Path

import platformdirs

from mtcore.core.errors import InputError


def errata_home() -> Path:
    home = os.environ.get("ERRATA_HOME") or platformdirs.user_data_dir("errata")
    return Path(home).expanduser().resolve()


def cache_budget() -> float:
    """The size to which the cache is pruned, in bytes."""
    gigabytes = os.environ.get("ERRATA_CACHE_GB") or "20"
    try:
        return float(gigabytes) * 1e9
    except ValueError:
        raise InputError(f"ERRATA_CACHE_GB must be a number, not {gigabytes!r}") from None
