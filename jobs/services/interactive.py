"""Translating typed text. A worker of its own keeps the last run's models loaded.

A question is worth nothing once its asker has gone, so it lives only in Redis.
"""

import json
import subprocess
import threading
from contextlib import suppress
from typing import Any
from uuid import uuid4

import redis
from django.conf import settings
from kombu.exceptions import OperationalError

from jobs.models import Run
from jobs.scheduling.celery import app
from mtcore.core.errors import InputError
from mtcore.export.interactive import Request
from mtcore.reporting.events import Failed
from mtcore.reporting.results import RunFolder, SegmentOutputs
from mtcore.runtime import processes

_WAIT_SECONDS = 180
_IDLE_SECONDS = 600


class NoAnswer(Exception):
    """No worker answered in time."""


def translate(run: Run, request: Request) -> SegmentOutputs:
    run.check_translator()
    key = f"errata.answer.{uuid4()}"
    try:
        question = [run.pk, request.model_dump_json(), key]
        app.send_task("errata.answer", question, queue="live", expires=_WAIT_SECONDS, retry=False)
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=None) as broker:
            found: Any = broker.blpop([key], _WAIT_SECONDS)
    except (OperationalError, redis.RedisError) as error:
        raise NoAnswer("Redis cannot be reached") from error
    if not found:
        raise NoAnswer("no worker answered in three minutes; a large model may still be loading")
    event = json.loads(found[1])
    if event["type"] == "failed":
        raise InputError(event["message"])
    return SegmentOutputs.model_validate(event["segment"])


def answer(run: Run, request: str, key: str) -> None:
    line = _warm.ask(run, request)
    with redis.Redis.from_url(settings.REDIS_URL) as broker:
        broker.pipeline().rpush(key, line).expire(key, 60).execute()


class _Warm:
    """One `python -m mtcore answer`, ended when it has been idle or another run is wanted."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._child: Any = None
        self._folder: RunFolder | None = None
        self._timer: threading.Timer | None = None

    def ask(self, run: Run, request: str) -> bytes:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self._folder != run.folder or self._child.poll() is not None:
                self._end()
                command = processes.python("mtcore", "answer", run.folder.root)
                with run.log.open("ab") as log:
                    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
                    self._child = processes.spawn(command, stderr=log, **pipes)
                self._folder = run.folder
            with suppress(BrokenPipeError):  # it could not load the models, and has said why
                self._child.stdin.write(f"{request}\n".encode())
            line = self._child.stdout.readline()
            if not line:
                self._child.wait()
                return Failed(message=processes.failure(self._child)).model_dump_json().encode()
            self._timer = threading.Timer(_IDLE_SECONDS, self._end)
            self._timer.daemon = True
            self._timer.start()
            return line

    def _end(self) -> None:
        with self._lock:
            if self._child:
                processes.stop(self._child, grace=3)
            self._child = self._folder = None


_warm = _Warm()
