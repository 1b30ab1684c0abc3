"""unbabel-comet with its own version limits, and so transformers 4, to put on PYTHONPATH."""

import hashlib
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

_LIST = Path(__file__).with_name("official-comet.txt")


def packages():
    """Installed under `build/`, once."""
    key = hashlib.sha256(_LIST.read_bytes() + sys.version.encode()).hexdigest()[:12]
    folder = Path(__file__).parents[2] / "build" / f"official-comet-{key}"
    folder.parent.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            aside = folder.with_suffix(".partial")
            install = ["install", "-q", "--no-deps", "--no-compile", "--upgrade", "-r", _LIST]
            subprocess.run([sys.executable, "-m", "pip", *install, "--target", aside], check=True)
            aside.rename(folder)
    return folder
