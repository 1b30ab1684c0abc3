"""Answers requests to translate typed text, in the `live` worker."""

from functools import cache

import redis
from django.conf import settings

from jobs.models import Run
from jobs.services.interactive import waiting_key
from jobs.worker import devices
from jobs.worker.model_pool import ModelPool
from mtcore.reporting.events import Answer, Failed

_REPLY_EXPIRY_SECONDS = 60
_MIN_DEFAULT_BUDGET = 3e9  # bytes; enough for two runs of a small model


def answer_request(run_id: int, request_json: str, reply_key: str) -> None:
    """Translate the request, and push the reply to the Redis list that its sender waits on."""
    with redis.Redis.from_url(settings.REDIS_URL) as broker:

        def is_wanted() -> bool:
            return bool(broker.exists(waiting_key(reply_key)))

        reply: Answer | Failed | None
        try:
            reply = _model_pool().translate(Run.objects.get(pk=run_id), request_json, is_wanted)
        except (Run.DoesNotExist, FileNotFoundError):
            reply = Failed(message="this run's files have been deleted")
        if reply:
            pipeline = broker.pipeline().rpush(reply_key, reply.model_dump_json())
            pipeline.expire(reply_key, _REPLY_EXPIRY_SECONDS).execute()


@cache
def _model_pool() -> ModelPool:
    default_budget = max(devices.host_memory()["total"] / 4, _MIN_DEFAULT_BUDGET)
    pool = ModelPool(default_budget if settings.LIVE_GB is None else settings.LIVE_GB * 1e9)
    pool.start_cleaning()
    return pool
