import json
import shlex
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobs.models import Dataset, Run
from mtcore.config.presets import PRESETS
from mtcore.methods import METHODS
from webapp.forms.runs import RunForm
from webapp.presenters.licences import licences_of
from webapp.presenters.memory_estimate import memory_of
from webapp.views.common import number_in

# From a run to one that follows it.
_CARRIED = ("train", "test", "dev", "source_lang", "target_lang")
_FIRST_MODEL = "google-t5/t5-small"


def new_run(request: HttpRequest, form_kind: type[RunForm] = RunForm) -> HttpResponse:
    """A POST launches, or redraws the form for a new choice; with `show`, it gives one part."""
    preset = request.POST.get("preset", "")
    if request.method == "POST":
        method = request.POST.get("shown_method", "")
        form = form_kind(method if method in METHODS else "sft", request.POST)
        spec = form.spec()
        if request.POST.get("show") == "call":
            return render(request, "runs/call.html", {"call": _call(request, form)})
        if request.POST.get("show") == "terms":
            licences = licences_of(spec.get("model", ""), form.metrics())
            memory = memory_of(spec, form.schedule()["queue"])
            terms = {"form": form, "licences": licences, "memory": memory}
            return render(request, "runs/terms.html", terms)
        if preset in form.presets or request.POST.get("method") != spec["method"]:
            form = _switch(form, spec, request.POST.get("method", ""), preset)
        elif launched := form.launch(request.user):
            return redirect(launched)
    else:
        spec, preset = _initial(request, form_kind)
        form = form_kind(spec["method"], spec=spec)
    if preset in form.presets:
        form.take_preset(preset)
    context = {
        "form": form,
        "preset": preset,
        "from_paper": getattr(form.presets.get(preset), "from_paper", False),
        "any_datasets": Dataset.objects.exists(),
    }
    return render(request, "runs/new.html", context)


def _initial(request: HttpRequest, kind: type[RunForm]) -> tuple[dict[str, Any], str]:
    def run_in(parameter: str) -> Run | None:
        return Run.objects.filter(pk=number_in(request, parameter) or 0).first()

    if run := run_in("clone"):
        return run.spec, ""
    if run := run_in("reward"):
        own = {"annotator": {"model": f"run:{run.pk}"}}
        reward = {"reward": {"metric": "annotator"}, "metric_options": own}
        return {"method": "ppo", "model": _FIRST_MODEL, **reward}, ""
    after = run_in("after")
    follows = after and ("annotator" if after.is_annotator else "fix_errors")
    preset = request.GET.get("preset", follows or "")
    preset = preset if preset in kind.presets else kind.default_preset
    spec = {"model": _FIRST_MODEL, **kind.presets[preset].spec}
    if after:
        spec |= {name: after.spec.get(name) for name in _CARRIED} | {"model": f"run:{after.pk}"}
    spec |= {name: request.GET[name] for name in ("train", "dev") if name in request.GET}
    if "test" in request.GET:
        spec["test"] = request.GET.getlist("test")
    if request.GET.get("method") in METHODS:
        return spec | {"method": request.GET["method"]}, ""
    return spec, preset


def _switch(form: RunForm, spec: dict[str, Any], method: str, preset: str) -> RunForm:
    """The form for another method or preset, keeping what the user has chosen and it can use."""
    for name in ("source_lang", "target_lang"):
        spec[name] = form.cleaned_data.get(name) or None
    if preset in form.presets:
        spec = {name: spec.get(name) for name in ("model", *_CARRIED)} | form.presets[preset].spec
        method = spec["method"]
    if not form.presets.get(preset) or "model" not in form.presets[preset].spec:
        # An encoder cannot translate, nor a translation model mark errors.
        if method == "annotator" != form.initial["method"]:
            spec["model"] = PRESETS["annotator"].spec["model"]
        elif method != "annotator" == form.initial["method"]:
            spec["model"] = _FIRST_MODEL
    switched = type(form)(method if method in METHODS else spec["method"], spec=spec)
    switched.initial.update(
        {name: form.data.get(name) for name in ("name", "grid", "queue", "priority")}
    )
    return switched


def _call(request: HttpRequest, form: RunForm) -> str:
    body = json.dumps(form.request(), indent=2, ensure_ascii=False)
    return (
        f"curl {shlex.quote(request.build_absolute_uri(f'/api/v1/{form.noun}s/'))} \\\n"
        '  -H "Authorization: Token $ERRATA_TOKEN" \\\n'
        f"  --json {shlex.quote(body)}"
    )
