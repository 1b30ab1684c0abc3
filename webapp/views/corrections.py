"""The correction editor in the heatmap, and the list of all corrections."""

import json

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import reswap, retarget

from jobs.models import Correction, Run
from jobs.services import corrections
from mtcore.core.errors import InputError
from mtcore.core.segments import SEVERITIES, Annotation
from mtcore.data.ratings import annotation_to_marks
from webapp.accounts import signed_in_user
from webapp.filters import CorrectionFilter
from webapp.forms.corrections import CorrectionForm
from webapp.views.common import apply_as_owner, paginate


def index(request: HttpRequest) -> HttpResponse:
    filterset = CorrectionFilter(request.GET, Correction.objects.select_related("run"))
    return render(
        request,
        "corrections/index.html",
        {"filter": filterset, "page": paginate(request, filterset.qs, 25)},
    )


@require_POST
def make_datasets(request: HttpRequest) -> HttpResponse:
    try:
        datasets = corrections.make_datasets(
            signed_in_user(request), CorrectionFilter(request.GET).qs
        )
    except InputError as error:
        messages.error(request, str(error))
        return redirect("corrections")
    return redirect("datasets" if len(datasets) > 1 else datasets[0])


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(
        request, get_object_or_404(Correction, pk=pk), Correction.delete, "corrections"
    )


def correct(
    request: HttpRequest, pk: int, test: int, number: int, system_index: int
) -> HttpResponse:
    """The editor for one system's translation. A POST saves or deletes the correction."""
    run = get_object_or_404(Run, pk=pk)
    try:
        system = run.test_summaries[test].systems[system_index]
        row = corrections.read_segment_outputs(run, test, number, system)
    except (LookupError, InputError) as error:
        raise Http404 from error
    user = signed_in_user(request)
    all_corrections = Correction.objects.filter(run=run, test=test, number=number, system=system)
    own = all_corrections.filter(owner=user)
    context: dict[str, object] = {"url": request.path, "corrections": all_corrections}
    if request.method == "POST":
        form = CorrectionForm(request.POST)
        try:
            if not form.is_valid():
                raise InputError(next(iter(form.errors.values()))[0])
            if "delete" in request.POST:
                corrections.delete_own(user, all_corrections, form.known_version())
            else:
                spans, edit = form.cleaned_data["spans"], form.cleaned_data["edit"]
                corrections.save(user, run, test, number, system, spans, edit, form.known_version())
        except InputError as error:
            return _refuse(request, error, own.first())
    if request.method == "POST" or "closed" in request.GET:
        return render(request, "corrections/slot.html", context)
    output, saved = row.outputs[system], own.first()
    marks = saved.spans if saved else None
    editor_data = {"text": output.text, "marks": marks, "is_marked": marks is not None}
    if marks is None:
        suggestions = annotation_to_marks(output.annotation or Annotation())
        editor_data["marks"] = [mark.model_dump() for mark in suggestions]
    context |= {
        "row": row,
        "saved": saved,
        "editor_data": json.dumps(editor_data),
        "edit": (saved and saved.edit) or output.text,
        "severities": SEVERITIES,
        "editor_id": f"{number}-{system_index}",
    }
    return render(request, "corrections/editor.html", context)


def _refuse(request: HttpRequest, error: InputError, saved: Correction | None) -> HttpResponse:
    """Show the error inside the editor, which keeps everything that the reviewer has done."""
    context = {
        "message": str(error),
        "saved": saved,
        "is_stale": isinstance(error, corrections.StaleCorrectionError),
        "is_delete": "delete" in request.POST,
    }
    response = render(request, "corrections/refusal.html", context)
    return reswap(retarget(response, "find .problem"), "innerHTML")
