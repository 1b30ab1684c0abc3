"""Pages that show a run's translations: on test sets, at checkpoints, and ranked by MBR."""

from typing import NamedTuple
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobs.models import Run, SeverityMap
from jobs.services.run_scores import scored_test_sets
from mtcore.config.rl import RewardOptions
from mtcore.reporting.events import Check, Ranked, Ranking, Rankings, Samples
from mtcore.reporting.results import Output, SegmentOutputs
from webapp.filters import TranslationFilter
from webapp.views.common import int_parameter, paginate


def heatmap(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    tests = scored_test_sets(run)
    if not tests:
        return redirect(run)
    query = request.GET.copy()
    if query.setdefault("test", "0") not in [str(index) for index in range(len(tests))]:
        raise Http404
    test_index = int(str(query["test"]))
    test = tests[test_index]
    rows = run.translations.filter(test=test_index)
    query.setdefault("sort", "gain" if test.summary.gain_metric else "")
    segment = int_parameter(request, "segment")
    filterset = TranslationFilter(query, rows if segment is None else rows.filter(number=segment))
    fields = filterset.form.fields
    fields["base"].label = test.summary.systems[0].capitalize()
    fields["tuned"].label = test.summary.systems[-1].capitalize()
    if len(test.summary.systems) == 1:
        del fields["tuned"]
    if not test.summary.gain_metric:
        del fields["sort"]
    rewards = request.GET.get("rewards", "")
    test_url = "?" + urlencode({"test": test_index} | ({"rewards": rewards} if rewards else {}))
    page = paginate(request, filterset.qs.defer("text"), 25)
    context = {
        "run": run,
        "tests": tests,
        "test_index": test_index,
        "test": test,
        "filter": filterset,
        "page": page,
        "rows": [(row.number, row.read_outputs()) for row in page],
        "corrections": run.corrections.filter(
            test=test_index, number__in=[row.number for row in page]
        ),
        "better_count": rows.filter(gain__gt=0).count(),
        "worse_count": rows.filter(gain__lt=0).count(),
        "total_count": rows.count(),
        "segment_url_prefix": f"{test_url}&segment=",
        "test_url": test_url,
        "segment": segment,
        "severity_maps": SeverityMap.objects.all(),
    }
    if severity_map := SeverityMap.objects.filter(name=rewards).first():
        default_weight = RewardOptions.model_fields["omission_weight"].default
        context["rewards"] = (
            severity_map.weights,
            run.spec.get("reward", {}).get("omission_weight", default_weight),
        )
    return render(request, "runs/heatmap.html", context)


def checkpoints(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    held_out_events = run.events.filter(type="held_out").order_by("step")
    steps = list(held_out_events.values_list("step", flat=True))
    context = {"run": run, "steps": steps}
    if steps:
        position = int_parameter(request, "at")
        if position is None:
            position = steps.index(run.kept_step) if run.kept_step in steps else len(steps)
        position = min(position, len(steps) - 1)
        base, checkpoint = (
            held_out_events.filter(step=steps[i])[0].parse(Samples) for i in (0, position)
        )
        base_label = run.model_kind.step_zero_label
        rows = [
            SegmentOutputs.from_segment(
                before.segment,
                outputs={
                    name: Output(text=sample.text, annotation=sample.annotation)
                    for name, sample in ((base_label, before), (f"step {checkpoint.step}", after))
                },
            )
            for before, after in zip(base.samples, checkpoint.samples, strict=True)
        ]
        check = run.events.filter(type="check", step=checkpoint.step).first()
        context |= {
            "position": position,
            "checkpoint": checkpoint,
            "rows": rows,
            "check": check and check.parse(Check),
        }
    return render(request, "runs/checkpoints.html", context)


def rankings(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the ranked samples of the latest DPO-MBR round."""
    run = get_object_or_404(Run, pk=pk)
    event = run.events.filter(type="rankings").last()
    page = paginate(request, event.parse(Rankings).rankings if event else [], 10)
    rows = [(ranking, _ranked_rows(ranking)) for ranking in page]
    return render(request, "runs/rankings.html", {"run": run, "page": page, "rows": rows})


class _RankedRow(NamedTuple):
    """A sample, and the ranks (from 1) of the samples that it is paired with."""

    sample: Ranked
    chosen_over: list[int]
    rejected_for: list[int]


def _ranked_rows(ranking: Ranking) -> list[_RankedRow]:
    return [
        _RankedRow(
            sample,
            chosen_over=[rejected + 1 for chosen, rejected in ranking.pairs if chosen == position],
            rejected_for=[chosen + 1 for chosen, rejected in ranking.pairs if rejected == position],
        )
        for position, sample in enumerate(ranking.samples)
    ]
