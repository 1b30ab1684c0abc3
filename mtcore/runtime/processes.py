"""Child processes that never outlive their parent."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def spawn(command: Sequence[object], **popen_options: Any) -> subprocess.Popen[bytes]:
    """Start a process in its own session.

    Ctrl-C then reaches only the parent, which can stop its children in the right order.
    """

    def die_with_parent() -> None:
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    popen_options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(
        list(map(str, command)),
        start_new_session=True,
        preexec_fn=die_with_parent,
        **popen_options,
    )


def python_command(module: str, *arguments: object) -> list[str]:
    """The command that runs a module with this interpreter."""
    # Without -P, a folder named `jobs` in the working directory would be imported by mistake.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def describe_excess(process_count: int, cores: int) -> str:
    """Why a host with no GPU cannot give a run this many `devices`. Empty if it can."""
    limit = max(cores, 2)
    if process_count <= limit:
        return ""
    return (
        f"with no GPU, each device is a process that needs a processor core and its own copy of "
        f"the model, so choose at most {limit} devices, not {process_count}"
    )


def stop(process: subprocess.Popen[bytes], grace_seconds: float, send_sigterm: bool = True) -> None:
    """Give a process time to exit, and then kill it and every process that it started."""
    if send_sigterm:
        process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace_seconds)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
