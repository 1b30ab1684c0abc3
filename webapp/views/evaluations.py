"""Pages for blind human evaluations."""

from itertools import zip_longest

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from jobs.models import Evaluation
from jobs.services import human_evaluations
from jobs.services.comparisons import load_shared_test
from mtcore.core.errors import InputError
from webapp.accounts import signed_in_user
from webapp.forms.compare import CompareForm
from webapp.forms.evaluations import EvaluationForm
from webapp.views.common import apply_as_owner, int_parameter, paginate
from webapp.views.submit_once import idempotent

_AB_SCORES = {"first": [1, 0], "tie": [0, 0], "second": [0, 1]}


def index(request: HttpRequest) -> HttpResponse:
    evaluations = Evaluation.objects.annotate(
        segment_count=Count("items", distinct=True), judgement_count=Count("items__judgements")
    )
    return render(
        request, "evaluations/index.html", {"page": paginate(request, evaluations.order_by("-pk"))}
    )


def new(request: HttpRequest) -> HttpResponse:
    """Start an evaluation. The query string names the runs, as it does for a comparison."""
    query = CompareForm(request.GET)
    try:
        if not query.is_valid():
            raise InputError("compare some runs first, and start an evaluation from there")
        runs = list(query.cleaned_data["run"])
        test, test_names, systems = load_shared_test(runs, query.cleaned_data["test"])
    except InputError as error:
        messages.error(request, str(error))
        return redirect("runs")
    names = [system.name for system in systems]
    if (baseline := query.cleaned_data["baseline"] or 0) < len(names):
        names.insert(0, names.pop(baseline))
    form = EvaluationForm(request.POST or None, initial={"systems": names})
    form.fields["systems"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
    form.fields["systems"].help_text = "The first is the baseline."
    try:
        if form.is_valid():
            return redirect(form.save(signed_in_user(request)))
    except InputError as error:
        form.add_error(None, str(error))
    context = {"form": form, "runs": runs, "test": test, "test_name": test_names[test]}
    return render(request, "evaluations/new.html", context)


@never_cache
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    user = signed_in_user(request)
    # Everyone must ask for the result, because they cannot rate after they have seen it.
    is_unblinded = human_evaluations.is_unblinded(evaluation, user)
    findings = human_evaluations.compute_findings(evaluation, user) if is_unblinded else None
    rows = list(zip(evaluation.systems, (findings and findings.assessed) or (), strict=False))
    context = _progress_context(request, evaluation) | {
        "findings": findings,
        "rows": rows,
        "may_see_result": human_evaluations.may_see_result(evaluation, user),
    }
    return render(request, "evaluations/detail.html", context)


@require_POST
def unblind(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    try:
        human_evaluations.unblind(evaluation, signed_in_user(request))
    except InputError as error:
        messages.error(request, str(error))
    return redirect(evaluation)


@idempotent
@never_cache
def rate(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    user = signed_in_user(request)
    if human_evaluations.is_unblinded(evaluation, user):
        messages.error(request, str(human_evaluations.UnblindedError()))
        return redirect(evaluation)
    if form := request.POST:
        try:
            item = get_object_or_404(evaluation.items, pk=int(form.get("item", "")))
            scores = _AB_SCORES.get(form.get("better", "")) or list(map(int, form.getlist("score")))
            human_evaluations.save_judgement(item, user, scores)
        except human_evaluations.UnblindedError:
            return redirect(request.get_full_path())  # which says why
        except (InputError, ValueError):
            messages.error(request, "give each translation a score from 0 to 100")
            return redirect(request.get_full_path())
        return _redirect_to_next_item(request, evaluation)
    position = int_parameter(request, "segment")
    if not position or position > evaluation.items.count():
        return _redirect_to_next_item(request, evaluation)
    item = evaluation.items.all()[position - 1]
    texts = human_evaluations.shuffled_translations(item, user)
    saved_scores = human_evaluations.shown_scores(item, user)
    item_context = {
        "item": item,
        "position": position,
        "rows": list(zip_longest(texts, saved_scores or ())),
        "is_judged": saved_scores is not None,
        "is_tie": saved_scores == _AB_SCORES["tie"],
    }
    return render(
        request, "evaluations/rate.html", _progress_context(request, evaluation) | item_context
    )


def _redirect_to_next_item(request: HttpRequest, evaluation: Evaluation) -> HttpResponse:
    """Each segment has its own address, so that Back returns to it."""
    if not (item := human_evaluations.next_item(evaluation, signed_in_user(request))):
        return redirect(evaluation)
    return redirect(f"{request.path}?segment={evaluation.items.filter(pk__lte=item.pk).count()}")


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(
        request, get_object_or_404(Evaluation, pk=pk), Evaluation.delete, "evaluations"
    )


def _progress_context(request: HttpRequest, evaluation: Evaluation) -> dict[str, object]:
    judged_count = human_evaluations.count_judgements(evaluation, signed_in_user(request))
    return {
        "evaluation": evaluation,
        "judged_count": judged_count,
        "segment_count": evaluation.items.count(),
    }
