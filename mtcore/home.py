"""Where Errata keeps its state."""

import os
from pathlib import Path

import platformdirs


def errata_home() -> Path:
    home = os.environ.get("ERRATA_HOME") or platformdirs.user_data_dir("errata")
    return Path(home).expanduser().resolve()
