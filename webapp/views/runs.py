"""The list of runs, a run's overview page, and its actions."""

import json

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from jobs.models import Dataset, Run
from jobs.scheduling.dispatch import QueueSnapshot
from jobs.services import runs
from jobs.services.run_scores import scored_test_sets
from mtcore.core.errors import InputError
from mtcore.reporting.events import Note, Samples, Stage
from mtcore.reporting.results import SegmentOutputs
from webapp.filters import RunFilter
from webapp.forms.runs import ScheduleForm
from webapp.views.common import apply_as_owner, paginate
from webapp.views.submit_once import idempotent

_LOG_TAIL_BYTES = 200_000


def index(request: HttpRequest) -> HttpResponse:
    filterset = RunFilter(request.GET, Run.objects.defer("pins"))
    page = paginate(request, filterset.qs)
    context = {
        "filter": filterset,
        "page": page,
        "should_poll": any(run.is_active for run in page),
        "any_runs": Run.objects.exists(),
        "any_datasets": Dataset.objects.exists(),
    }
    return render(request, "runs/index.html", context)


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    pinned = {
        "models": {name: pin["revision"] for name, pin in run.pins["models"].items()},
        "data": {field: pin["digest"] for field, pin in run.pins["corpora"].items()},
        "severity_maps": run.pins["severity_maps"],
    }
    json_texts = {
        name: json.dumps(value, indent=2, ensure_ascii=False)
        for name, value in (("spec", run.spec), ("pinned", pinned))
    }
    return render(
        request, "runs/detail.html", _state_context(run) | _samples_context(run) | json_texts
    )


def state(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "runs/refresh.html", _state_context(get_object_or_404(Run, pk=pk)))


def samples(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "runs/samples.html", _samples_context(get_object_or_404(Run, pk=pk)))


def log(request: HttpRequest, pk: int) -> HttpResponse:
    path = get_object_or_404(Run, pk=pk).log_file
    tail = b""
    if path.exists():
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _LOG_TAIL_BYTES, 0))
            tail = file.read()
    return render(request, "runs/log.html", {"log": tail.decode(errors="replace")})


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    return apply_as_owner(request, run, runs.cancel, run.get_absolute_url())


@require_POST
def resume(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    return apply_as_owner(request, run, runs.resume, run.get_absolute_url())


@idempotent
@require_POST
def reschedule(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    form = ScheduleForm(request.POST)

    def apply_schedule(run: Run) -> None:
        if not form.is_valid():
            raise InputError("the priority must be a whole number from -100 to 100")
        runs.reschedule(run, **form.schedule())

    return apply_as_owner(request, run, apply_schedule, run.get_absolute_url())


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(request, get_object_or_404(Run, pk=pk), runs.delete, "runs")


def _state_context(run: Run) -> dict[str, object]:
    stages = [event.parse(Stage) for event in run.events.filter(type="stage")]
    queue = QueueSnapshot()
    return {
        "run": run,
        "tests": scored_test_sets(run),
        "stages": list({stage.name: stage for stage in stages}.values()),
        "notes": [event.parse(Note) for event in run.events.filter(type="note")],
        "queue_position": queue.queue_position(run),
        "blocked_reason": queue.blocked_reason(run),
        "schedule_form": ScheduleForm(initial={"queue": run.queue, "priority": run.priority}),
        "examples": _annotator_examples(run),
    }


def _annotator_examples(run: Run) -> list[SegmentOutputs]:
    """For an annotator, a few translations with their known and their predicted errors."""
    rows = run.translations.filter(test=0).exclude(base_worst="none")
    return [] if run.model_kind.translates else [row.read_outputs() for row in rows[:3]]


def _samples_context(run: Run) -> dict[str, object]:
    """The latest training samples, and the latest held-out samples."""
    latest = (run.events.filter(type=event_type).last() for event_type in ("samples", "held_out"))
    return {"run": run, "groups": [event.parse(Samples) for event in latest if event]}
