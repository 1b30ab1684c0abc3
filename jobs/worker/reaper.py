"""Puts right what a dead worker or a wiped Redis leaves behind. The server calls it on a timer."""

from datetime import timedelta

import redis
from django.conf import settings
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from jobs.models import DataTask, Export, Run, Worker
from jobs.models.base import Status
from jobs.scheduling import dispatch, event_log
from jobs.scheduling.celery import send, wake
from jobs.services import datasets, uploads

_MOST_LOST = 2  # a job that kills every worker it meets must not go round for ever
_GAVE_UP = f"its worker died {_MOST_LOST + 1} times"


def try_again(run: Run, held: QuerySet[Run], last_words: str) -> None:
    """Queue a run that has stopped through no wish of its own, or in the end fail it."""
    if run.cancel_requested:
        event_log.set_status(held, run.pk, Status.CANCELLED)
    elif run.workers_lost >= _MOST_LOST:
        event_log.set_status(held, run.pk, Status.FAILED, last_words)
    else:
        event_log.set_status(held, run.pk, Status.QUEUED, workers_lost=F("workers_lost") + 1)


def requeue_lost() -> None:
    lost = F("workers_lost") + 1
    for run in Run.objects.filter(status=Status.RUNNING, lease_until__lt=Now()):
        try_again(run, run.held().filter(lease_until__lt=Now()), _GAVE_UP)
    for task in DataTask.objects.filter(status=Status.RUNNING, lease_until__lt=Now()):
        if task.workers_lost >= _MOST_LOST:
            datasets.end(task, _GAVE_UP)
        else:
            task.held().update(status=Status.QUEUED, workers_lost=lost)
    expired_exports = Export.objects.filter(status=Status.RUNNING, lease_until__lt=Now())
    expired_exports.update(status=Status.FAILED, error="its worker died")
    uploads.discard_abandoned({task.recipe.get("upload") for task in DataTask.objects.all()})
    Worker.objects.filter(seen__lt=Now() - timedelta(days=1)).delete()


def resend_queued() -> None:
    """A queued job with no message on its queue would wait for ever. A second one is harmless."""
    with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=10) as broker:
        for worker in dispatch.wanted_workers():
            if not broker.llen(worker.mailbox):
                send("errata.runs", [worker.pk], worker.mailbox)
        for jobs in () if broker.llen("data") else (DataTask.objects, Export.objects):
            for job in jobs.filter(status=Status.QUEUED).order_by("pk"):
                wake(job)
