"""Recovers from a dead worker or lost Redis data. The server calls these functions on a timer."""

from datetime import timedelta

import redis
from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Now

from jobs.models import DataTask, Submission, Worker
from jobs.models.base import Status
from jobs.scheduling import dispatch
from jobs.scheduling.celery import notify_data_worker, send_task
from jobs.services import datasets, uploads
from jobs.worker.registry import JOB_RUNNERS


def requeue_lost_jobs() -> None:
    """Retry each running job whose lease has expired, or fail it if it has no retries left."""
    is_expired = Q(status=Status.RUNNING, lease_until__lt=Now())
    for runner in JOB_RUNNERS.values():
        for job in runner.model.objects.filter(is_expired):
            deaths = job.workers_lost + 1
            error = "its worker died" if deaths == 1 else f"its worker died {deaths} times"
            runner(job).retry_or_fail(job.leased_row().filter(is_expired), error)


def resend_queued_jobs() -> None:
    """A queued job whose message was lost would wait for ever. A duplicate message is harmless."""
    with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=10) as broker:
        for worker in dispatch.idle_workers_with_work():
            if not broker.llen(worker.celery_queue):
                send_task("errata.runs", [worker.pk], worker.celery_queue)
        if broker.llen("data"):
            return
    for runner in JOB_RUNNERS.values():
        if runner.uses_data_queue:
            for job in runner.model.objects.filter(status=Status.QUEUED).order_by("pk"):
                notify_data_worker(job)


def delete_leftovers() -> None:
    """Delete abandoned uploads, failed datasets, and old records of workers and submitted forms."""
    datasets.delete_seen_failures()
    uploads.discard_abandoned({task.recipe.get("upload") for task in DataTask.objects.all()})
    Worker.objects.filter(seen__lt=Now() - timedelta(days=1)).delete()
    Submission.objects.filter(created__lt=Now() - timedelta(days=30)).delete()
