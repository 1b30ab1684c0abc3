"""The page that launches a run or a sweep."""

import json
import shlex
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobs.models import Dataset, Run
from jobs.models.model_kind import TRANSLATION_MODEL, model_kind_of
from mtcore.methods import METHODS
from webapp.accounts import signed_in_user
from webapp.forms.runs import RunForm
from webapp.presenters.licences import find_licences
from webapp.presenters.memory_estimate import estimate_memory
from webapp.views.common import int_parameter

# These options are copied to a follow-up run, and are kept when the user chooses another preset.
_DATA_OPTIONS = ("train", "more_train", "test", "dev", "source_lang", "target_lang")


def new_run(request: HttpRequest, form_class: type[RunForm] = RunForm) -> HttpResponse:
    """Show the form, or launch it.

    A POST that chooses another method or preset shows the form again. A POST with `show` returns
    only that fragment of the page.
    """
    preset = request.POST.get("preset", "")
    if request.method == "POST":
        method = request.POST.get("shown_method", "")
        form = form_class(method if method in METHODS else "sft", request.POST)
        spec = form.spec()
        if request.POST.get("show") == "call":
            return render(
                request, "runs/api_call.html", {"curl_command": _curl_command(request, form)}
            )
        if request.POST.get("show") == "launch_info":
            licences = find_licences(spec.get("model", ""), form.metrics())
            memory = estimate_memory(spec, form.schedule()["queue"])
            launch_info = {"form": form, "licences": licences, "memory": memory}
            return render(request, "runs/launch_info.html", launch_info)
        if preset in form.presets or request.POST.get("method") != spec["method"]:
            form = _switch_form(form, spec, request.POST.get("method", ""), preset)
        elif launched := form.launch(signed_in_user(request)):
            return redirect(launched)
    else:
        spec, preset = _initial_spec(request, form_class)
        form = form_class(spec["method"], spec=spec)
    if preset in form.presets:
        form.apply_preset(preset)
    context = {
        "form": form,
        "selected_preset": preset,
        "from_paper": getattr(form.presets.get(preset), "from_paper", False),
        "any_datasets": Dataset.objects.exists(),
    }
    return render(request, "runs/new.html", context)


def _initial_spec(request: HttpRequest, form_class: type[RunForm]) -> tuple[dict[str, Any], str]:
    """The spec and the preset that the query string asks for."""

    def run_from_parameter(parameter: str) -> Run | None:
        return Run.objects.filter(pk=int_parameter(request, parameter) or 0).first()

    if run := run_from_parameter("clone"):
        return run.spec, ""
    if run := run_from_parameter("reward"):
        metric_options = {"annotator": {"model": f"run:{run.pk}"}}
        reward = {"reward": {"metric": "annotator"}, "metric_options": metric_options}
        return {"method": "ppo", "model": TRANSLATION_MODEL.default_model, **reward}, ""
    previous_run = run_from_parameter("after")
    follow_up_preset = previous_run and previous_run.model_kind.follow_up_preset
    preset = request.GET.get("preset", follow_up_preset or "")
    preset = preset if preset in form_class.presets else form_class.default_preset
    spec = {"model": TRANSLATION_MODEL.default_model, **form_class.presets[preset].spec}
    if previous_run:
        spec |= {name: previous_run.spec.get(name) for name in _DATA_OPTIONS}
        spec["model"] = f"run:{previous_run.pk}"
    spec |= {name: request.GET[name] for name in ("train", "dev") if name in request.GET}
    if "test" in request.GET:
        spec["test"] = request.GET.getlist("test")
    if request.GET.get("method") in METHODS:
        return spec | {"method": request.GET["method"]}, ""
    return spec, preset


def _switch_form(form: RunForm, spec: dict[str, Any], method: str, preset: str) -> RunForm:
    """Make the form for another method or preset, with the user's values that still apply."""
    for name in ("source_lang", "target_lang"):
        spec[name] = form.cleaned_data.get(name) or None
    if preset in form.presets:
        spec = {name: spec.get(name) for name in ("model", *_DATA_OPTIONS)}
        spec |= form.presets[preset].spec
        method = spec["method"]
    # An encoder cannot translate, and a translation model cannot mark errors.
    needs_other_model = model_kind_of(method) is not model_kind_of(form.initial["method"])
    preset_has_model = preset in form.presets and "model" in form.presets[preset].spec
    if needs_other_model and not preset_has_model:
        spec["model"] = model_kind_of(method).default_model
    switched = type(form)(method if method in METHODS else spec["method"], spec=spec)
    switched.initial.update(
        {name: form.data.get(name) for name in ("name", "grid", "queue", "priority")}
    )
    return switched


def _curl_command(request: HttpRequest, form: RunForm) -> str:
    body = json.dumps(form.api_request(), indent=2, ensure_ascii=False)
    return (
        f"curl {shlex.quote(request.build_absolute_uri(f'/api/v1/{form.noun}s/'))} \\\n"
        '  -H "Authorization: Token $ERRATA_TOKEN" \\\n'
        f"  --json {shlex.quote(body)}"
    )
