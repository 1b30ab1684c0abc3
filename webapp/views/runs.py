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

_LOG_BYTES = 200_000


def index(request: HttpRequest) -> HttpResponse:
    found = RunFilter(request.GET, Run.objects.defer("pins"))
    page = paginate(request, found.qs)
    context = {
        "filter": found,
        "page": page,
        "live": any(run.is_active for run in page),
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
    texts = {
        name: json.dumps(value, indent=2, ensure_ascii=False)
        for name, value in (("spec", run.spec), ("pinned", pinned))
    }
    return render(request, "runs/detail.html", _state(run) | _samples(run) | texts)


def state(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "runs/refresh.html", _state(get_object_or_404(Run, pk=pk)))


def samples(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "runs/samples.html", _samples(get_object_or_404(Run, pk=pk)))


def log(request: HttpRequest, pk: int) -> HttpResponse:
    path, tail = get_object_or_404(Run, pk=pk).log_file, b""
    if path.exists():
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _LOG_BYTES, 0))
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


@require_POST
def reschedule(request: HttpRequest, pk: int) -> HttpResponse:
    run, form = get_object_or_404(Run, pk=pk), ScheduleForm(request.POST)

    def change(run: Run) -> None:
        if not form.is_valid():
            raise InputError("a priority is a whole number from -100 to 100")
        runs.reschedule(run, **form.schedule())

    return apply_as_owner(request, run, change, run.get_absolute_url())


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(request, get_object_or_404(Run, pk=pk), runs.delete, "runs")


def _state(run: Run) -> dict[str, object]:
    stages = [event.parse(Stage) for event in run.events.filter(type="stage")]
    queue = QueueSnapshot()
    return {
        "run": run,
        "tests": scored_test_sets(run),
        "stages": list({stage.name: stage for stage in stages}.values()),
        "notes": [event.parse(Note) for event in run.events.filter(type="note")],
        "queue_position": queue.queue_position(run),
        "blocked_reason": queue.blocked_reason(run),
        "schedule": ScheduleForm(initial={"queue": run.queue, "priority": run.priority}),
        "examples": _examples(run),
    }


def _examples(run: Run) -> list[SegmentOutputs]:
    """For an annotator, a few translations with known errors, beside what it marked."""
    rows = run.translations.filter(test=0).exclude(base_worst="none")
    return [] if run.model_kind.translates else [row.read_outputs() for row in rows[:3]]


def _samples(run: Run) -> dict[str, object]:
    """The latest training samples, and the latest from the held-out slice."""
    latest = (run.events.filter(type=kind).last() for kind in ("samples", "held_out"))
    return {"run": run, "groups": [event.parse(Samples) for event in latest if event]}
