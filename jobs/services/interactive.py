"""Sends typed text to the `live` worker, and waits for its translations.

A request is useless once its sender has stopped waiting, so it is kept only in Redis.
"""

from typing import cast
from uuid import uuid4

import redis
from django.conf import settings
from kombu.exceptions import OperationalError
from pydantic import TypeAdapter

from jobs.models import Run
from jobs.scheduling.celery import app
from mtcore.core.errors import InputError
from mtcore.export.interactive import TranslationRequest
from mtcore.reporting.events import Answer, Failed
from mtcore.reporting.results import SegmentOutputs

_WAIT_SECONDS = 180
_REPLY_ADAPTER: TypeAdapter[Answer | Failed] = TypeAdapter(Answer | Failed)


class WorkerUnavailable(Exception):
    """No worker answered in time."""


def translate(run: Run, request: TranslationRequest) -> SegmentOutputs:
    run.require_translator()
    reply_key = f"errata.answer.{uuid4()}"
    try:
        arguments = [run.pk, request.model_dump_json(), reply_key]
        app.send_task("errata.answer", arguments, queue="live", expires=_WAIT_SECONDS, retry=False)
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=None) as broker:
            popped = cast(tuple[bytes, bytes] | None, broker.blpop([reply_key], _WAIT_SECONDS))
    except (OperationalError, redis.RedisError) as error:
        raise WorkerUnavailable("Redis cannot be reached") from error
    if not popped:
        raise WorkerUnavailable(
            "no worker answered in three minutes; a large model may still be loading"
        )
    _, reply_json = popped
    reply = _REPLY_ADAPTER.validate_json(reply_json)
    if isinstance(reply, Failed):
        raise InputError(reply.message)
    return reply.segment
