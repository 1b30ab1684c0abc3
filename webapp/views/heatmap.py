"""Translations with their errors: of a test set, across checkpoints, and as MBR ranked them."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobs.models import Run, SeverityMap
from jobs.services.run_scores import scored_test_sets
from mtcore.config.rl import RewardOptions
from mtcore.reporting.events import Check, Rankings, Samples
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
    index = int(str(query["test"]))
    test = tests[index]
    rows = run.translations.filter(test=index)
    query.setdefault("sort", "gain" if test.summary.gain_metric else "")
    segment = int_parameter(request, "segment")
    found = TranslationFilter(query, rows if segment is None else rows.filter(number=segment))
    fields = found.form.fields
    fields["base"].label = test.summary.systems[0].capitalize()
    fields["tuned"].label = test.summary.systems[-1].capitalize()
    if len(test.summary.systems) == 1:
        del fields["tuned"]
    if not test.summary.gain_metric:
        del fields["sort"]
    page = paginate(request, found.qs.defer("text"), 25)
    context = {
        "run": run,
        "tests": tests,
        "index": index,
        "test": test,
        "filter": found,
        "page": page,
        "rows": [(row.number, row.read_outputs()) for row in page],
        "corrections": run.corrections.filter(test=index, number__in=[row.number for row in page]),
        "better": rows.filter(gain__gt=0).count(),
        "worse": rows.filter(gain__lt=0).count(),
        "total": rows.count(),
        "link": f"?test={index}&segment=",
        "maps": SeverityMap.objects.all(),
    }
    if chosen := SeverityMap.objects.filter(name=request.GET.get("rewards", "")).first():
        default = RewardOptions.model_fields["omission_weight"].default
        context["rewards"] = (
            chosen.weights,
            run.spec.get("reward", {}).get("omission_weight", default),
        )
    return render(request, "runs/heatmap.html", context)


def checkpoints(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    logged = run.events.filter(type="held_out").order_by("step")
    steps = list(logged.values_list("step", flat=True))
    context = {"run": run, "steps": steps}
    if steps:
        at = int_parameter(request, "at")
        kept = run.kept_step
        position = at if at is not None else steps.index(kept) if kept in steps else len(steps)
        position = min(position, len(steps) - 1)
        base, later = (logged.filter(step=steps[i])[0].parse(Samples) for i in (0, position))
        first = run.model_kind.step_zero_label
        rows = [
            SegmentOutputs.from_segment(
                before.segment,
                outputs={
                    name: Output(text=side.text, annotation=side.annotation)
                    for name, side in ((first, before), (f"step {later.step}", after))
                },
            )
            for before, after in zip(base.samples, later.samples, strict=True)
        ]
        check = run.events.filter(type="check", step=later.step).first()
        context |= {
            "position": position,
            "later": later,
            "rows": rows,
            "check": check and check.parse(Check),
        }
    return render(request, "runs/checkpoints.html", context)


def rankings(request: HttpRequest, pk: int) -> HttpResponse:
    """Of the latest round."""
    run = get_object_or_404(Run, pk=pk)
    event = run.events.filter(type="rankings").last()
    page = paginate(request, event.parse(Rankings).rankings if event else [], 10)
    rows = [
        (
            ranking,
            [
                (
                    sample,
                    [worse + 1 for better, worse in ranking.pairs if better == position],
                    [better + 1 for better, worse in ranking.pairs if worse == position],
                )
                for position, sample in enumerate(ranking.samples)
            ],
        )
        for ranking in page
    ]
    return render(request, "runs/rankings.html", {"run": run, "page": page, "rows": rows})
