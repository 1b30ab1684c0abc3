"""Sends a run's events to a callback, which prints or stores them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from mtcore.reporting.events import Event, Failed, Note, Progress, Stage


class StageProgress:
    """Reports the progress of one stage, at most once a second."""

    def __init__(self, emit: Callable[[Event], None], name: str, total: int) -> None:
        self.cached = False
        self._emit = emit
        self._name = name
        self._total = total
        self._done = 0
        self._skipped = 0
        self._last_report_time = -float("inf")

    def advance(self, count: int = 1) -> None:
        self._done = min(self._done + count, self._total)
        if time.monotonic() - self._last_report_time >= 1:
            self._last_report_time = time.monotonic()
            self._emit(
                Progress(
                    stage=self._name, done=self._done, total=self._total, skipped=self._skipped
                )
            )

    def skip(self, count: int) -> None:
        """Count items that were done earlier, and so say nothing about this stage's speed."""
        self._skipped += count
        self.advance(count)


class Reporter:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        # True while a resumed run repeats the work before its checkpoint, which it has reported.
        self.muted = False

    def emit(self, event: Event) -> None:
        if not self.muted or isinstance(event, Stage | Progress | Failed):
            self._emit(event)

    def info(self, message: str) -> None:
        self.emit(Note(level="info", message=message))

    def warn(self, message: str) -> None:
        self.emit(Note(level="warning", message=message))

    @contextmanager
    def stage(self, name: str, total: int = 0) -> Iterator[StageProgress]:
        started = time.monotonic()
        self.emit(Stage(name=name, state="started"))
        progress = StageProgress(self.emit, name, total)
        if total:
            progress.advance(0)
        state: Literal["finished", "stopped"] = "stopped"
        try:
            yield progress
            state = "finished"
        finally:
            seconds = round(time.monotonic() - started, 2)
            self.emit(Stage(name=name, state=state, cached=progress.cached, seconds=seconds))
