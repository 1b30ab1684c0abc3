"""Runs `python -m mtcore` as a child process, and reads its events."""

import queue
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import psutil
from pydantic import Field, TypeAdapter

from mtcore.reporting.events import Event, Failed
from mtcore.runtime import processes

_EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
_ACTIVE_IO_BYTES = 2**22  # this much I/O counts as a heartbeat, since a download sends no events


class ChildProcess:
    """One `python -m mtcore` command that prints its events as JSON Lines.

    A thread collects the output, so the child never waits for its parent to read. The child's
    standard error is appended to `log_file`, or shared with the parent if that is None.
    """

    def __init__(
        self, arguments: Sequence[object], log_file: Path | None = None, has_input: bool = False
    ) -> None:
        with log_file.open("ab") if log_file else nullcontext() as log:
            self._process = processes.spawn(
                processes.python_command("mtcore", *arguments),
                stdin=subprocess.PIPE if has_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.has_more_events = True
        self._failure: Failed | None = None
        self._last_heartbeat = time.monotonic()
        self._io_bytes = 0
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None marks the end
        self._reader = threading.Thread(target=self._collect_lines, daemon=True)
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def events(self) -> Iterator[Event]:
        """Yield each event when it arrives, until the child closes its output."""
        while self.has_more_events:
            line = self._lines.get()
            if line is None:
                self.has_more_events = False
                return
            event = _EVENT_ADAPTER.validate_json(line)
            if isinstance(event, Failed) and self._failure is None:
                self._failure = event  # the first failure is the cause of any later one
            yield event

    def read_events(self, seconds: float) -> list[Event]:
        """Wait this long, or until the child ends, and return the events that have arrived."""
        self._reader.join(seconds)
        return list(islice(self.events(), self._lines.qsize()))

    def memory_bytes(self) -> int:
        """The child's resident memory, or 0 if it has ended."""
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def send(self, line: str) -> None:
        """Write one request to the child's standard input."""
        assert self._process.stdin is not None, "the child was started without `has_input`"
        self._failure = None  # it belonged to an earlier request
        with suppress(BrokenPipeError):  # the child has ended, and its events give the reason
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()

    def seconds_since_heartbeat(self) -> float:
        """Any output is a heartbeat, and so is heavy I/O.

        Use of the processor is not, because a process that waits for a hung GPU keeps a core busy.
        """
        with suppress(psutil.Error, AttributeError):  # macOS has no I/O counters
            counters = psutil.Process(self._process.pid).io_counters()
            io_bytes = counters.read_chars + counters.write_chars
            if io_bytes > self._io_bytes + _ACTIVE_IO_BYTES:
                self._last_heartbeat = time.monotonic()
                self._io_bytes = io_bytes
        return time.monotonic() - self._last_heartbeat

    def log_stack_trace(self) -> None:
        """Make a run write the stack of each of its threads to its log."""
        self._process.send_signal(signal.SIGUSR1)
        self._reader.join(1)

    def request_stop(self) -> None:
        """Send SIGTERM. A run then finishes its step, saves a checkpoint and exits."""
        self._process.terminate()

    def wait(self, seconds: float | None = None) -> int:
        """Wait for the child to exit, and return its exit status."""
        return self._process.wait(seconds)

    def stop(self, grace_seconds: float = 3) -> None:
        """End the child, and every process that it started. With no grace, it is killed at once."""
        processes.stop(self._process, grace_seconds, send_sigterm=grace_seconds > 0)
        if self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.close()

    def explain_failure(self) -> str:
        """The message of the child's `Failed` event, or else the meaning of its exit status."""
        if self._failure:
            return self._failure.message
        status = self.wait()
        if status == -signal.SIGKILL:
            return "its process was killed (SIGKILL), most likely for lack of memory"
        if status < 0:
            return f"its process was ended by {signal.Signals(-status).name}; see the log"
        return f"its process ended with status {status}; see the log"

    def _collect_lines(self) -> None:
        for line in self._process.stdout or ():
            self._last_heartbeat = time.monotonic()
            # A blank line is only a heartbeat, and a killed child can leave an incomplete line.
            if line.strip() and line.endswith(b"\n"):
                self._lines.put(line)
        self._lines.put(None)
