"""The page that compares runs."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobs.models import Dataset
from mtcore.core.errors import InputError
from webapp.forms.compare import CompareForm
from webapp.presenters.comparison import comparison_tables


def compare(request: HttpRequest) -> HttpResponse:
    form = CompareForm(request.GET)
    try:
        if "run" not in request.GET:
            raise InputError("tick the runs to compare")
        report = form.report()
    except InputError as error:
        messages.error(request, str(error))
        if request.GET.get("glossary"):
            query = request.GET.copy()
            del query["glossary"]
            return redirect(f"{request.path}?{query.urlencode()}")
        return redirect("runs")
    runs = list(form.cleaned_data["run"])
    context = {
        "report": report,
        "tables": comparison_tables(report),
        "runs": runs,
        "trained_runs": [{"id": run.pk, "name": run.name} for run in runs if run.has_model],
        "glossaries": Dataset.objects.filter(status=Dataset.Status.READY, has_references=True),
        "glossary": form.cleaned_data["glossary"],
    }
    return render(request, "compare/page.html", context)
