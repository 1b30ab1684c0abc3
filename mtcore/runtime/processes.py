"""Child processes that never outlive their parent."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def spawn(command: Sequence[Any], **options: Any) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches only the parent, which stops it in order."""

    def die_with_parent() -> None:
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(
        list(map(str, command)),
        start_new_session=True,
        preexec_fn=die_with_parent,
        **options,
    )


def python(*arguments: Any) -> list[Any]:
    """With -P, a folder named `jobs` where the server was started is not imported by mistake."""
    return [sys.executable, "-P", "-m", *arguments]


def stop(process: subprocess.Popen[bytes], grace: float, ask: bool = True) -> None:
    """Ask it to end, and after `grace` seconds kill it with all that it started."""
    if ask:
        process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def failure(process: subprocess.Popen[bytes], last_event: Mapping[str, Any] = {}) -> str:
    """Why `python -m mtcore` ended: in its own words, if it had time for them."""
    if last_event.get("type") == "failed":
        return str(last_event["message"])
    code = process.returncode
    if code == -signal.SIGKILL:
        return "its process was killed (SIGKILL), most likely for lack of memory"
    if code < 0:
        return f"its process died of {signal.Signals(-code).name}; see the log"
    return f"its process ended with status {code}; see the log"
