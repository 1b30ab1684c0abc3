"""Pages that try out and download a run's model."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobs.models import Export, Run
from jobs.services import exports, interactive
from mtcore.core.errors import InputError
from mtcore.export.interactive import MAX_CHARACTERS, TranslationRequest
from webapp.disconnects import disconnect_event
from webapp.presenters.licences import find_licences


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


def try_model(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    form = TryForm(request.POST or None)
    if not run.has_translator:
        return redirect(run)
    context: dict[str, object] = {"run": run, "form": form}
    if form.is_valid():
        try:
            context["row"] = interactive.translate(
                run, TranslationRequest(**form.cleaned_data), disconnect_event(request)
            )
        except (InputError, interactive.WorkerUnavailable) as error:
            form.add_error(None, str(error))
    return render(request, "runs/try.html", context)


def download(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    if not run.has_model:
        return redirect(run)
    if request.method == "POST":
        try:
            exports.start(run)
        except InputError as error:
            messages.error(request, str(error))
        return redirect("download", pk)
    context = {
        "run": run,
        "export": Export.objects.filter(run=run).first(),
        "licences": find_licences(f"run:{run.pk}", []),
        "model_card": (run.folder.model / "README.md").read_text(encoding="utf-8"),
    }
    return render(request, "runs/download.html", context)
