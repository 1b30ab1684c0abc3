"""The page that launches a run or a sweep."""

import json
import shlex

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobs.models import Dataset, Run
from jobs.services import follow_ups
from mtcore.core.errors import InputError
from mtcore.methods import METHODS
from webapp.accounts import signed_in_user
from webapp.forms.pydantic_fields import flatten_values, list_options
from webapp.forms.run_draft import RunDraft
from webapp.forms.runs import RunForm
from webapp.presenters.licences import find_licences
from webapp.presenters.memory_estimate import estimate_memory
from webapp.views.common import int_parameter, int_parameters


def new_run(request: HttpRequest, form_class: type[RunForm] = RunForm) -> HttpResponse:
    """Show the form, or launch it.

    A POST that chooses another method or preset shows the form again. A POST with `show` returns
    only that fragment of the page.
    """
    show = request.POST.get("show")
    if request.method == "POST":
        shown_method = request.POST.get("shown_method", "")
        draft = RunDraft.loads(request.POST.get("draft", ""))
        form = form_class(shown_method if shown_method in METHODS else "sft", draft, request.POST)
        if show == "call":
            return render(
                request, "runs/api_call.html", {"curl_command": _curl_command(request, form)}
            )
        if show == "launch_info":
            spec = form.spec()
            licences = find_licences(spec.get("model", ""), form.metrics())
            memory = estimate_memory(spec, form.schedule()["queue"])
            launch_info = {"form": form, "licences": licences, "memory": memory}
            return render(request, "runs/launch_info.html", launch_info)
        method, preset = request.POST.get("method", ""), request.POST.get("preset", "")
        if show or preset or method != form.initial["method"]:
            form = form.switch(method, preset)
        elif launched := form.launch(signed_in_user(request)):
            return redirect(launched)
    elif original := _run_from_parameter(request, "clone"):
        form = form_class(original.spec["method"], _clone_draft(original))
    elif annotator := _run_from_parameter(request, "reward"):
        given = {
            "reward.metric": "annotator",
            "metric_options.annotator.model": f"run:{annotator.pk}",
        }
        form = form_class("ppo", RunDraft(given=given))
    else:
        previous_run = _run_from_parameter(request, "after")
        try:
            draft = _follow_up_draft(request, previous_run) if previous_run else RunDraft()
        except InputError as error:
            messages.error(request, f"this run cannot be trained further: {error}")
            return redirect(previous_run or "runs")
        form = _form_from_query(request, form_class, draft)
    context = {
        "form": form,
        "from_paper": getattr(form.presets.get(form.selected_preset), "from_paper", False),
        "any_datasets": Dataset.objects.exists(),
    }
    return render(request, "runs/new_fields.html" if show else "runs/new.html", context)


def _run_from_parameter(request: HttpRequest, parameter: str) -> Run | None:
    if parameter not in request.GET:
        return None
    return get_object_or_404(Run, pk=int_parameter(request, parameter) or 0)


def _clone_draft(run: Run) -> RunDraft:
    options = list_options(METHODS[run.spec["method"]])
    # Defaults are left out, because another method may have other defaults.
    defaults = {option.name: option.default for option in options}
    values = flatten_values(options, run.spec)
    given = {name: value for name, value in values.items() if value != defaults[name]}
    given |= {"name": f"{run.name[:190]} (copy)", "queue": run.queue, "priority": run.priority}
    return RunDraft(original=run.pk, given=given)


def _follow_up_draft(request: HttpRequest, run: Run) -> RunDraft:
    follow_up = follow_ups.propose(run)
    for note in follow_up.notes:
        messages.warning(request, f"A test set of “{run}” is left out, because {note}")
    return RunDraft(preset=follow_up.preset, given=follow_up.options)


def _form_from_query(request: HttpRequest, form_class: type[RunForm], draft: RunDraft) -> RunForm:
    """Add the datasets, and the preset or method, that the query string asks for."""
    for name in ("train", "dev"):
        if dataset_id := int_parameter(request, name):
            draft.given[name] = dataset_id
    if "test" in request.GET:
        draft.given["test"] = int_parameters(request, "test")
    if request.GET.get("method") in METHODS:
        return form_class(request.GET["method"], draft.model_copy(update={"preset": ""}))
    draft.preset = request.GET.get("preset", draft.preset)
    if draft.preset not in form_class.presets:
        draft.preset = form_class.default_preset
    return form_class(form_class.presets[draft.preset].spec["method"], draft)


def _curl_command(request: HttpRequest, form: RunForm) -> str:
    body = json.dumps(form.api_request(), indent=2, ensure_ascii=False)
    return (
        f"curl {shlex.quote(request.build_absolute_uri(f'/api/v1/{form.noun}s/'))} \\\n"
        '  -H "Authorization: Token $ERRATA_TOKEN" \\\n'
        f"  --json {shlex.quote(body)}"
    )
