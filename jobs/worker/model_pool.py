"""Keeps the models of the most recently tried runs loaded, within a memory budget."""

import threading
import time
from collections.abc import Callable

from jobs.models import Run
from mtcore.config.pins import Pins
from mtcore.reporting.child_process import ChildProcess
from mtcore.reporting.events import Answer, Failed
from mtcore.reporting.results import RunFolder

_IDLE_SECONDS = 600
_CLEANING_SECONDS = 2
_POLL_SECONDS = 0.02
_RUNTIME_BYTES = 0.5e9  # Python and torch


class _ModelProcess:
    """One `python -m mtcore answer`, which has one run's base and tuned models."""

    def __init__(self, run: Run) -> None:
        self.child = ChildProcess(["answer", run.folder.root], run.log_file, has_input=True)
        self.is_busy = False
        self._folder = run.folder
        self._last_request_time = time.monotonic()
        self._load_seconds: float | None = None  # the time that its first reply took

    def send(self, request_json: str) -> None:
        self.is_busy = True
        self._last_request_time = time.monotonic()
        self.child.send(request_json)

    def poll(self, seconds: float) -> Answer | Failed | None:
        """The reply to the last request, if it arrives in this time."""
        events = self.child.read_events(seconds)
        reply = next((event for event in events if isinstance(event, Answer | Failed)), None)
        if not reply and not self.child.has_more_events:
            reply = Failed(message=self.child.explain_failure())
        if reply:
            self.is_busy = False
            self._load_seconds = self._load_seconds or time.monotonic() - self._last_request_time
        return reply

    def is_worth_keeping(self) -> bool:
        """Call this only while nobody waits for a reply, so that any work in progress is abandoned.

        Only stopping the process can interrupt that work, so it gets as long as a restart would
        take. Loading is never interrupted, because the user is likely to ask again.
        """
        if self.is_busy:
            self.poll(0)
        limit = (self.is_busy and self._load_seconds) or _IDLE_SECONDS
        return (
            time.monotonic() - self._last_request_time < limit
            and self.child.is_running
            and self._folder.model.exists()  # a deleted file keeps its space while it is open
        )


class ModelPool:
    def __init__(self, budget_bytes: float) -> None:
        """The run that was tried last stays loaded even if it alone exceeds the budget."""
        self._budget_bytes = budget_bytes
        self._lock = threading.RLock()
        self._processes: dict[RunFolder, _ModelProcess] = {}  # the least recently used is first

    def translate(
        self, run: Run, request_json: str, is_wanted: Callable[[], bool]
    ) -> Answer | Failed | None:
        """Returns None as soon as the reply is no longer wanted."""
        with self._lock:
            process = self._wait_for_free_process(run, is_wanted)
            if not process:
                return None
            process.send(request_json)
            while is_wanted():
                if reply := process.poll(_POLL_SECONDS):
                    self.clean()
                    return reply
            return None

    def clean(self) -> None:
        """Stop the processes that are no longer useful, and those that exceed the budget."""
        with self._lock:
            for folder, process in list(self._processes.items()):
                if not process.is_worth_keeping():
                    self._stop(folder)
            self._evict(self._budget_bytes, keep=1)

    def start_cleaning(self) -> None:
        def clean_for_ever() -> None:
            while True:
                time.sleep(_CLEANING_SECONDS)
                self.clean()

        threading.Thread(target=clean_for_ever, daemon=True).start()

    def _wait_for_free_process(
        self, run: Run, is_wanted: Callable[[], bool]
    ) -> _ModelProcess | None:
        while is_wanted():
            if process := self._processes.pop(run.folder, None):
                self._processes[run.folder] = process
            self.clean()
            if run.folder not in self._processes:
                self._evict(self._budget_bytes - _estimate_bytes(run), keep=0)
                self._processes[run.folder] = _ModelProcess(run)
            if not (process := self._processes[run.folder]).is_busy:
                return process
            time.sleep(_POLL_SECONDS)
        return None

    def _evict(self, max_bytes: float, keep: int) -> None:
        while len(self._processes) > keep and self._used_bytes() > max_bytes:
            self._stop(next(iter(self._processes)))

    def _used_bytes(self) -> int:
        return sum(process.child.memory_bytes() for process in self._processes.values())

    def _stop(self, folder: RunFolder) -> None:
        self._processes.pop(folder).child.stop(grace_seconds=0)


def _estimate_bytes(run: Run) -> float:
    """The size of the weights of the run's tuned model, its base model and its metrics' models."""
    tuned_bytes = sum(file.stat().st_size for file in run.folder.model.glob("*.safetensors"))
    pins = Pins.model_validate(run.pins).models.values()
    return _RUNTIME_BYTES + tuned_bytes + sum((pin.base or pin).weight_bytes or 0 for pin in pins)
