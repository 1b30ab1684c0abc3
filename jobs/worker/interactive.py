"""Translates typed text in the `live` worker, which keeps the last run's models in memory."""

import threading

import redis
from django.conf import settings

from jobs.models import Run
from mtcore.reporting.child_process import ChildProcess
from mtcore.reporting.events import Answer, Failed
from mtcore.reporting.results import RunFolder

_IDLE_SECONDS = 600
_REPLY_EXPIRY_SECONDS = 60


class _ModelProcess:
    """One `python -m mtcore answer`. It is stopped when it is idle or another run is requested."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._child: ChildProcess | None = None
        self._folder: RunFolder | None = None
        self._idle_timer: threading.Timer | None = None

    def translate(self, run: Run, request_json: str) -> Answer | Failed:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            child = self._child_for(run)
            child.send(request_json)
            for event in child.events():
                if isinstance(event, Answer | Failed):
                    self._idle_timer = threading.Timer(_IDLE_SECONDS, self._stop)
                    self._idle_timer.daemon = True
                    self._idle_timer.start()
                    return event
            return Failed(message=child.explain_failure())

    def _child_for(self, run: Run) -> ChildProcess:
        if self._child is None or not self._child.is_running or self._folder != run.folder:
            self._stop()
            self._child = ChildProcess(["answer", run.folder.root], run.log_file, has_input=True)
            self._folder = run.folder
        return self._child

    def _stop(self) -> None:
        with self._lock:
            if self._child:
                self._child.stop()
            self._child = None


_model_process = _ModelProcess()


def answer_request(run: Run, request_json: str, reply_key: str) -> None:
    """Translate the request, and push the reply to the Redis list that its sender waits on."""
    reply_json = _model_process.translate(run, request_json).model_dump_json()
    with redis.Redis.from_url(settings.REDIS_URL) as broker:
        pipeline = broker.pipeline().rpush(reply_key, reply_json)
        pipeline.expire(reply_key, _REPLY_EXPIRY_SECONDS).execute()
