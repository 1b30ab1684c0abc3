"""Sends typed text to the `live` worker, and waits for its translations.

A request is useless once its sender has stopped waiting, so it is kept only in Redis.
"""

import time
from threading import Event
from typing import cast
from uuid import uuid4

import redis
from django.conf import settings
from kombu.exceptions import OperationalError
from pydantic import TypeAdapter

from jobs.models import Run
from jobs.models.deletion import deletion_lock
from jobs.scheduling.celery import app
from mtcore.core.errors import InputError
from mtcore.export.interactive import TranslationRequest
from mtcore.reporting.events import Answer, Failed
from mtcore.reporting.results import SegmentOutputs

_WAIT_SECONDS = 180
_POLL_SECONDS = 0.25
_WAITING_KEY_SECONDS = 20  # it expires, because the web server may die
_REPLY_ADAPTER: TypeAdapter[Answer | Failed] = TypeAdapter(Answer | Failed)


class WorkerUnavailable(Exception):
    """No worker answered in time."""


def waiting_key(reply_key: str) -> str:
    """A key that exists only while the sender waits. Without it, the worker drops the request."""
    return f"{reply_key}.waiting"


def translate(run: Run, request: TranslationRequest, abandoned: Event) -> SegmentOutputs:
    """Set `abandoned` when the user has stopped waiting."""
    run.require_translator()
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=10) as broker:
            reply_json = _request_reply(broker, run, request, abandoned)
    except (OperationalError, redis.RedisError) as error:
        raise WorkerUnavailable("Redis cannot be reached") from error
    if not reply_json:
        raise WorkerUnavailable(
            "no worker answered in three minutes; a large model may still be loading"
        )
    reply = _REPLY_ADAPTER.validate_json(reply_json)
    if isinstance(reply, Failed):
        with deletion_lock(run):  # if the run was deleted, that is the cause
            raise InputError(reply.message)
    return reply.segment


def _request_reply(
    broker: redis.Redis, run: Run, request: TranslationRequest, abandoned: Event
) -> bytes | None:
    reply_key = f"errata.answer.{uuid4()}"
    deadline = time.monotonic() + _WAIT_SECONDS
    broker.set(waiting_key(reply_key), 1, ex=_WAITING_KEY_SECONDS)
    try:
        arguments = [run.pk, request.model_dump_json(), reply_key]
        app.send_task("errata.answer", arguments, queue="live", expires=_WAIT_SECONDS, retry=False)
        while not abandoned.is_set() and time.monotonic() < deadline:
            if popped := broker.blpop([reply_key], _POLL_SECONDS):
                _, reply_json = cast(tuple[bytes, bytes], popped)
                return reply_json
            broker.set(waiting_key(reply_key), 1, ex=_WAITING_KEY_SECONDS)
        return None
    finally:
        broker.delete(waiting_key(reply_key))
