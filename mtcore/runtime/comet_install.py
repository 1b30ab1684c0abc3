"""Installing unbabel-comet without its dependencies.

It requires transformers 4 and NumPy 1, but it works with later versions after the patches in
`metrics/comet_compat.py`. So Errata's dependencies list the packages that COMET imports, but not
COMET itself.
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
_WHEEL_SHA256 = "581df65c145d8710cf70bf6fac421a8799791ba318c236136e3d3321f3732dc6"


def is_installed() -> bool:
    try:
        return metadata.version("unbabel-comet") == VERSION
    except metadata.PackageNotFoundError:
        return False


def require() -> None:
    """Raise an InputError if COMET is missing. A job never installs packages itself."""
    if not is_installed():
        raise InputError(f"COMET {VERSION} is not installed; run `errata setup` on this host")


def install(log: Callable[[str], None], wheel_dir: Path | None = None) -> None:
    """Install COMET into the current Python environment, from pip's index or from `wheel_dir`."""
    if is_installed():
        return
    log(f"Installing COMET {VERSION}. This is needed only once.")
    with TemporaryDirectory() as folder:
        requirements = Path(folder, "requirements.txt")
        requirements.write_text(f"{REQUIREMENT} --hash=sha256:{_WHEEL_SHA256}\n")
        options = ["--no-deps", "--require-hashes", "--only-binary", ":all:"]
        options += ["--retries", "1", "--timeout", "15"]  # so that an offline server starts quickly
        options += ["--no-index", "--find-links", str(wheel_dir)] if wheel_dir else []
        command = [sys.executable, "-P", "-m", "pip", "install", *options, "-r", str(requirements)]
        pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        errors = [line for line in pip.stderr.splitlines() if line.lower().startswith("error")]
        reason = errors[-1] if errors else pip.stderr.strip()
        raise InputError(
            f"COMET could not be installed ({reason}). If this host has no network, run "
            f"`pip download --no-deps {REQUIREMENT}` on another machine, copy the wheel to a "
            "folder on this host, and run `errata setup --from FOLDER`"
        )
    invalidate_caches()
