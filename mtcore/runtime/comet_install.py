"""Installing unbabel-comet without its dependencies.

It demands transformers 4 and NumPy 1, though it runs on their successors with the changes in
`metrics/comet_compat.py`. So Errata does not depend on it, only on what it imports.
"""

import subprocess
import sys
from collections.abc import Callable
from importlib import invalidate_caches, metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from mtcore.core.errors import InputError

VERSION = "2.2.7"
REQUIREMENT = f"unbabel-comet=={VERSION}"
_SHA256 = "581df65c145d8710cf70bf6fac421a8799791ba318c236136e3d3321f3732dc6"  # of the wheel


def is_installed() -> bool:
    try:
        return metadata.version("unbabel-comet") == VERSION
    except metadata.PackageNotFoundError:
        return False


def require() -> None:
    """A job never installs anything."""
    if not is_installed():
        raise InputError(f"COMET {VERSION} is not installed; run `errata setup` on this host")


def install(say: Callable[[str], None], wheels: Path | None = None) -> None:
    """Into the running Python environment, from pip's index or from a folder of wheels."""
    if is_installed():
        return
    say(f"Installing COMET {VERSION}, once.")
    with TemporaryDirectory() as folder:
        requirements = Path(folder, "requirements.txt")
        requirements.write_text(f"{REQUIREMENT} --hash=sha256:{_SHA256}\n")
        options = ["--no-deps", "--require-hashes", "--only-binary", ":all:"]
        options += ["--retries", "1", "--timeout", "15"]  # an offline server must still start soon
        options += ["--no-index", "--find-links", str(wheels)] if wheels else []
        command = [sys.executable, "-P", "-m", "pip", "install", *options, "-r", str(requirements)]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if line.lower().startswith("error")]
        raise InputError(
            f"COMET could not be installed ({(errors or [done.stderr.strip()])[-1]}). With no "
            f"network, run `pip download --no-deps {REQUIREMENT}` on another machine, copy the "
            "wheel to a folder here, and run `errata setup --from FOLDER`"
        )
    invalidate_caches()
