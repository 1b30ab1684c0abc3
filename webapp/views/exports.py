"""Trying a run's model, and taking it away."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobs.models import Export, Run
from jobs.services import exports, interactive
from mtcore.core.errors import InputError
from mtcore.export.interactive import MAX_CHARACTERS, Request
from webapp.presenters.licences import licences_of


class TryForm(forms.Form):
    source = forms.CharField(
        max_length=MAX_CHARACTERS, widget=forms.Textarea({"rows": 3, "dir": "auto"})
    )
    reference = forms.CharField(
        max_length=MAX_CHARACTERS,
        required=False,
        widget=forms.Textarea({"rows": 2, "dir": "auto"}),
        help_text="Optional. Without a span model, errors are marked only against a reference.",
    )


def try_it(request: HttpRequest, pk: int) -> HttpResponse:
    run, form = get_object_or_404(Run, pk=pk), TryForm(request.POST or None)
    if not run.has_translator:
        return redirect(run)
    context: dict[str, Any] = {"run": run, "form": form}
    if form.is_valid():
        try:
            context["row"] = interactive.translate(run, Request(**form.cleaned_data))
        except (InputError, interactive.NoAnswer) as error:
            form.add_error(None, str(error))
    return render(request, "runs/try.html", context)


def ship(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    if not run.has_model:
        return redirect(run)
    if request.method == "POST":
        try:
            exports.start(run)
        except InputError as error:
            messages.error(request, str(error))
        return redirect("ship", pk)
    context = {
        "run": run,
        "export": Export.objects.filter(run=run).first(),
        "licences": licences_of(f"run:{run.pk}", []),
        "card": (run.folder.model / "README.md").read_text(encoding="utf-8"),
    }
    return render(request, "runs/ship.html", context)
