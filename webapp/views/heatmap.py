from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobs.models import Run
from mtcore.results import Comparison
from webapp.filters import TranslationFilter
from webapp.scores import tests_of
from webapp.views.common import page_of


def heatmap(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    tests = tests_of(run)
    if not tests:
        return redirect(run)
    query = request.GET.copy()
    query.setdefault("test", "0")
    query.setdefault("sort", "gain" if run.has_model else "")
    if query["test"] not in [str(index) for index in range(len(tests))]:
        raise Http404
    test = int(str(query["test"]))
    rows = run.translations.filter(test=test)
    segment = request.GET.get("segment", "")
    found = TranslationFilter(
        query, rows.filter(number=int(segment)) if segment.isdecimal() else rows
    )
    if not run.has_model:
        del found.form.fields["tuned"], found.form.fields["sort"]
    page = page_of(request, found.qs.only("number", "data", "run"), 25)
    context = {
        "run": run,
        "tests": tests,
        "index": test,
        "test": tests[test],
        "filter": found,
        "page": page,
        "rows": [(row.number, Comparison.model_validate(row.data)) for row in page],
        "better": rows.filter(gain__gt=0).count(),
        "worse": rows.filter(gain__lt=0).count(),
        "total": rows.count(),
    }
    return render(request, "runs/heatmap.html", context)
