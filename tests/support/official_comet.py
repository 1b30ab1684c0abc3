"""Installs unbabel-comet with the library versions that it requires, including transformers 4."""

import hashlib
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

_REQUIREMENTS = Path(__file__).with_name("official-comet.txt")


def packages():
    """The folder to put on PYTHONPATH. The first call installs the packages under `build/`."""
    key = hashlib.sha256(_REQUIREMENTS.read_bytes() + sys.version.encode()).hexdigest()[:12]
    # dill, which the benchmark's peers use, treats a module as a library only in `site-packages`.
    folder = Path(__file__).parents[2] / "build" / "site-packages" / f"official-comet-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            staging = folder.with_suffix(".partial")
            command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
            command += ["--upgrade", "-r", _REQUIREMENTS, "--target", staging]
            subprocess.run(command, check=True)
            staging.rename(folder)
    return folder
