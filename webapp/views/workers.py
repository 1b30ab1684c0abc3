"""The workers, the queue, and whether the server is well."""

from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from jobs import broker, dispatch
from jobs.models import Run, Worker
from jobs.models.base import Status
from jobs.outages import OUTAGE

_QUEUE_SHOWN = 20


def index(request: HttpRequest) -> HttpResponse:
    running = {run.worker_id: run for run in Run.objects.filter(status=Status.RUNNING)}
    queued, queue = dispatch.queued().select_related("owner"), dispatch.Queue()
    context = {
        "workers": [(worker, running.get(worker.pk)) for worker in Worker.objects.alive()],
        "queued": [(run, queue.obstacle(run)) for run in queued[:_QUEUE_SHOWN]],
        "waiting": queued.count(),
    }
    return render(request, "workers/index.html", context)


@login_not_required
@never_cache
def health(request: HttpRequest) -> HttpResponse:
    """For a load balancer or a container's check, so it is open to all and says little."""
    parts = {"database": True, "broker": broker.answers()}
    try:
        connection.cursor().execute("SELECT 1")
    except OUTAGE:
        parts["database"] = False
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)
