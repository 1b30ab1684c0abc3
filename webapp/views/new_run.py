import json
import shlex
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobs.models import Dataset, Run
from mtcore.methods import METHODS
from mtcore.presets import PRESETS
from webapp.forms.runs import RunForm

_DEFAULT_PRESET = "adapt"
_CARRIED = (
    "train",
    "test",
    "dev",
    "source_lang",
    "target_lang",
)  # from a run to one that follows it


def new_run(request: HttpRequest) -> HttpResponse:
    """A POST launches, or with `show` only redraws: the API call, or the form for a new choice."""
    preset = request.POST.get("preset")
    if request.method == "POST":
        method = request.POST.get("shown_method", "")
        form = RunForm(method if method in METHODS else "sft", request.POST)
        spec = form.spec()
        if request.POST.get("show") == "call":
            return render(request, "runs/call.html", {"call": _call(request, form, spec)})
        if preset in PRESETS or request.POST.get("method") != spec["method"]:
            form = _switch(form, spec, request.POST.get("method", ""), preset)
        elif run := form.launch(request.user):
            return redirect(run)
    else:
        spec, preset = _initial(request)
        form = RunForm(spec["method"], spec=spec)
    context = {
        "form": form,
        "presets": PRESETS,
        "preset": preset,
        "from_paper": preset in PRESETS and PRESETS[preset].from_paper,
        "any_datasets": Dataset.objects.exists(),
    }
    return render(request, "runs/new.html", context)


def _initial(request: HttpRequest) -> tuple[dict[str, Any], str | None]:
    def run_in(parameter: str) -> Run | None:
        pk = request.GET.get(parameter, "")
        return Run.objects.filter(pk=int(pk)).first() if pk.isdecimal() else None

    if run := run_in("clone"):
        return run.spec, None
    preset = request.GET.get("preset", "fix_errors" if "after" in request.GET else _DEFAULT_PRESET)
    preset = preset if preset in PRESETS else _DEFAULT_PRESET
    spec = {"model": "google-t5/t5-small", **PRESETS[preset].spec}
    if run := run_in("after"):
        spec |= {name: run.spec.get(name) for name in _CARRIED} | {"model": f"run:{run.pk}"}
    return spec | {name: request.GET[name] for name in ("train", "dev") if name in request.GET} | (
        {"test": request.GET.getlist("test")} if "test" in request.GET else {}
    ), preset


def _switch(form: RunForm, spec: dict[str, Any], method: str, preset: str | None) -> RunForm:
    """The form for another method or preset, keeping what the user has chosen and it can use."""
    for name in ("source_lang", "target_lang"):
        spec[name] = form.cleaned_data.get(name) or None
    if preset in PRESETS:
        spec = {name: spec.get(name) for name in ("model", *_CARRIED)} | PRESETS[preset].spec
        method = spec["method"]
    switched = RunForm(method if method in METHODS else spec["method"], spec=spec)
    switched.initial["name"] = form.cleaned_data.get("name")
    return switched


def _call(request: HttpRequest, form: RunForm, spec: dict[str, Any]) -> str:
    body = json.dumps(
        {"name": form.cleaned_data.get("name", ""), "spec": spec}, indent=2, ensure_ascii=False
    )
    return (
        f"curl {shlex.quote(request.build_absolute_uri('/api/v1/runs/'))} \\\n"
        '  -H "Authorization: Token $ERRATA_TOKEN" \\\n'
        f"  --json {shlex.quote(body)}"
    )
