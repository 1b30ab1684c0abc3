"""The `python -m mtcore` process of one attempt: its events, and whether it still shows life."""

import json
import queue
import signal
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any

import psutil
from django.conf import settings

from jobs.models import Run
from jobs.models.sanitize import storable
from mtcore.runtime import processes

_BUSY_BYTES = 2**22  # read or written, as by a download that has nothing else to show


class Child:
    def __init__(self, run: Run) -> None:
        root = run.folder.root
        command = processes.python("mtcore", "run", root / "spec.json", "--out", root, "--json")
        command += ["--pins", root / "pins.json"]
        command += ["--resume", run.root / run.checkpoint] * bool(run.checkpoint)
        command += ["--require-gpu"] * bool(run.worker and run.worker.gpus)
        with run.log.open("wb") as log:
            self.process = processes.spawn(command, stdout=subprocess.PIPE, stderr=log)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._active, self._moved = time.monotonic(), 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def has_more(self) -> bool:
        return self._reader.is_alive() or not self._lines.empty()

    def events(self, seconds: float) -> list[dict[str, Any]]:
        """All that it has sent after this long, or as soon as it ends."""
        self._reader.join(seconds)
        return [storable(json.loads(self._lines.get())) for _ in range(self._lines.qsize())]

    def is_hung(self) -> bool:
        """Using the processor is no sign of life: a GPU that waits for ever keeps one core busy."""
        with suppress(psutil.Error, AttributeError):  # macOS has no counters
            counters = psutil.Process(self.process.pid).io_counters()
            if (moved := counters.read_chars + counters.write_chars) > self._moved + _BUSY_BYTES:
                self._active, self._moved = time.monotonic(), moved
        return time.monotonic() - self._active > settings.WATCHDOG_SECONDS

    def log_stack(self) -> None:
        self.process.send_signal(signal.SIGUSR1)
        self._reader.join(1)

    def _read(self) -> None:
        for line in self.process.stdout or ():
            self._active = time.monotonic()
            # A blank line is only a sign of life, and a killed child can leave half a line.
            if line.strip() and line.endswith(b"\n"):
                self._lines.put(line)
