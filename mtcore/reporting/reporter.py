"""Sends a run's events to whoever listens."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from mtcore.reporting.events import Event, Failed, Note, Progress, Stage


class StageProgress:
    def __init__(self, emit: Callable[[Event], None], name: str, total: int) -> None:
        self.cached = False
        self._emit, self._name, self._total = emit, name, total
        self._done = 0
        self._reported = -float("inf")

    def advance(self, count: int = 1) -> None:
        self._done = min(self._done + count, self._total)
        if time.monotonic() - self._reported >= 1:
            self._reported = time.monotonic()
            self._emit(Progress(stage=self._name, done=self._done, total=self._total))


class Reporter:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self.muted = False  # while a resumed run retraces what it has reported already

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
