"""The list of sweeps, a sweep's page, and its actions."""

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from jobs.models import Run, Sweep
from jobs.models.base import Status
from jobs.services import sweeps
from jobs.services.comparisons import MAX_RUNS
from webapp.presenters.sweep import SweepResults
from webapp.views.common import apply_as_owner, paginate


def index(request: HttpRequest) -> HttpResponse:
    page = paginate(request, Sweep.objects.all())
    counts = (
        Run.objects.filter(sweep__in=list(page))
        .values_list("sweep")
        .annotate(succeeded=Count("pk", filter=Q(status=Status.SUCCEEDED)), total=Count("pk"))
    )
    counts_by_sweep = {pk: (succeeded, total) for pk, succeeded, total in counts}
    rows = [(sweep, *counts_by_sweep.get(sweep.pk, (0, 0))) for sweep in page]
    return render(request, "sweeps/index.html", {"page": page, "rows": rows})


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = get_object_or_404(Sweep, pk=pk)
    runs = list(sweep.runs.defer("pins").order_by("pk"))
    results = SweepResults(sweep, runs)
    succeeded_ids = [run.pk for run in runs if run.status == Status.SUCCEEDED]
    context = {
        "sweep": sweep,
        "page": paginate(request, runs),
        "succeeded_ids": succeeded_ids,
        "is_comparable": 0 < len(succeeded_ids) <= MAX_RUNS,
        "has_active_runs": any(run.is_active for run in runs),
        "tables": list(results.tables()),
        "plots": list(results.plots()),
    }
    return render(request, "sweeps/detail.html", context)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = get_object_or_404(Sweep, pk=pk)
    return apply_as_owner(request, sweep, sweeps.cancel, sweep.get_absolute_url())


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(request, get_object_or_404(Sweep, pk=pk), sweeps.delete, "sweeps")
