"""Puts right what a dead worker or a wiped Redis leaves behind. The server calls it on a timer."""

import redis
from django.conf import settings
from django.db.models import F
from django.db.models.functions import Now

from jobs import datasets, event_log, uploads
from jobs.celery import wake
from jobs.models import DataTask, Export, Run
from jobs.models.base import Status

_MOST_LOST = 2  # a job that kills every worker it meets must not go round for ever
_GAVE_UP = f"its worker died {_MOST_LOST + 1} times"


def requeue_lost() -> None:
    lost = F("workers_lost") + 1
    for run in Run.objects.filter(status=Status.RUNNING, lease_until__lt=Now()):
        expired = run.held().filter(lease_until__lt=Now())
        if run.cancel_requested:
            event_log.set_status(expired, run.pk, Status.CANCELLED)
        elif run.workers_lost >= _MOST_LOST:
            event_log.set_status(expired, run.pk, Status.FAILED, _GAVE_UP)
        else:
            event_log.set_status(expired, run.pk, Status.QUEUED, workers_lost=lost)
    for task in DataTask.objects.filter(status=Status.RUNNING, lease_until__lt=Now()):
        if task.workers_lost >= _MOST_LOST:
            datasets.end(task, _GAVE_UP)
        else:
            task.held().update(status=Status.QUEUED, workers_lost=lost)
    expired_exports = Export.objects.filter(status=Status.RUNNING, lease_until__lt=Now())
    expired_exports.update(status=Status.FAILED, error="its worker died")
    uploads.discard_abandoned({task.recipe.get("upload") for task in DataTask.objects.all()})


def resend_queued() -> None:
    """A queued job with no message on its queue would wait for ever. A second one is harmless."""
    with redis.Redis.from_url(settings.REDIS_URL) as broker:
        empty = {queue for queue in ("runs", "data") if not broker.llen(queue)}
    for jobs in (Run.objects, DataTask.objects, Export.objects):
        if jobs.model.queue in empty:
            for job in jobs.filter(status=Status.QUEUED).order_by("pk"):
                wake(job)
