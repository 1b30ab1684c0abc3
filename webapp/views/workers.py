"""The page that shows the workers and the queue."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs.models import Run, Worker
from jobs.models.base import Status
from jobs.scheduling import dispatch

_MAX_QUEUED_RUNS_SHOWN = 20


def index(request: HttpRequest) -> HttpResponse:
    running = {run.worker_id: run for run in Run.objects.filter(status=Status.RUNNING)}
    queued = dispatch.queued_runs().select_related("owner")
    queue = dispatch.QueueSnapshot()
    context = {
        "workers": [(worker, running.get(worker.pk)) for worker in Worker.objects.alive()],
        "queued": [
            (run, queue.queue_position(run), queue.blocked_reason(run))
            for run in queued[:_MAX_QUEUED_RUNS_SHOWN]
        ],
        "queued_count": queued.count(),
    }
    return render(request, "workers/index.html", context)
