"""Blind human evaluation."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from jobs.models import Evaluation
from jobs.services import human_evaluations
from jobs.services.comparisons import load_shared_test
from mtcore.core.errors import InputError
from webapp.accounts import signed_in_user
from webapp.forms.compare import CompareForm
from webapp.forms.evaluations import EvaluationForm
from webapp.views.common import apply_as_owner, paginate

_CHOICES = {"first": [1, 0], "tie": [0, 0], "second": [0, 1]}


def index(request: HttpRequest) -> HttpResponse:
    counted = Evaluation.objects.annotate(
        size=Count("items", distinct=True), judged=Count("items__judgements")
    )
    return render(
        request, "evaluations/index.html", {"page": paginate(request, counted.order_by("-pk"))}
    )


def new(request: HttpRequest) -> HttpResponse:
    """Of the runs that the query names, as for a comparison."""
    query = CompareForm(request.GET)
    try:
        if not query.is_valid():
            raise InputError("compare some runs first, and start an evaluation from there")
        runs = list(query.cleaned_data["run"])
        test, tests, found = load_shared_test(runs, query.cleaned_data["test"])
    except InputError as error:
        messages.error(request, str(error))
        return redirect("runs")
    names = [one.name for one in found]
    form = EvaluationForm(request.POST or None, initial={"systems": names})
    form.fields["systems"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
    form.fields["systems"].help_text = "The first is the baseline."
    try:
        if form.is_valid():
            return redirect(form.save(signed_in_user(request)))
    except InputError as error:
        form.add_error(None, str(error))
    context = {"form": form, "runs": runs, "test": test, "test_name": tests[test]}
    return render(request, "evaluations/new.html", context)


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    found = human_evaluations.compute_findings(evaluation, signed_in_user(request))
    rows = list(zip(evaluation.systems, (found and found.assessed) or (), strict=False))
    context = _progress(request, evaluation) | {"found": found, "rows": rows}
    return render(request, "evaluations/detail.html", context)


def rate(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation, form = get_object_or_404(Evaluation, pk=pk), request.POST
    if form:
        try:
            item = get_object_or_404(evaluation.items, pk=int(form.get("item", "")))
            scores = _CHOICES.get(form.get("better", "")) or list(map(int, form.getlist("score")))
            human_evaluations.save_judgement(item, signed_in_user(request), scores)
        except (InputError, ValueError):
            messages.error(request, "give each translation a score from 0 to 100")
        return redirect("rate", pk)
    if not (following := human_evaluations.next_item(evaluation, signed_in_user(request))):
        return redirect(evaluation)
    shown = {
        "item": following,
        "texts": human_evaluations.shuffled_translations(following, signed_in_user(request)),
    }
    return render(request, "evaluations/rate.html", _progress(request, evaluation) | shown)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(
        request, get_object_or_404(Evaluation, pk=pk), Evaluation.delete, "evaluations"
    )


def _progress(request: HttpRequest, evaluation: Evaluation) -> dict[str, object]:
    done = human_evaluations.count_judgements(evaluation, signed_in_user(request))
    return {"evaluation": evaluation, "done": done, "size": evaluation.items.count()}
