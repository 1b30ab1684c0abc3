"""The correction editor in the heatmap, and the list of all corrections."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from jobs.models import Correction, Run
from jobs.services import corrections
from mtcore.core.errors import InputError
from mtcore.core.segments import SEVERITIES, Annotation
from mtcore.data.ratings import Mark, annotation_to_marks, marks_to_annotation
from webapp.accounts import signed_in_user
from webapp.filters import CorrectionFilter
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
    """The editor for one system's translation. Every change is saved as it is made."""
    run = get_object_or_404(Run, pk=pk)
    try:
        system = run.test_summaries[test].systems[system_index]
        row = corrections.read_segment_outputs(run, test, number, system)
    except (LookupError, InputError) as error:
        raise Http404 from error
    user = signed_in_user(request)
    output = row.outputs[system]
    form = request.POST
    all_corrections = Correction.objects.filter(run=run, test=test, number=number, system=system)
    saved = all_corrections.filter(owner=user).first()
    if saved and saved.spans is not None:
        marks = [Mark(**span) for span in saved.spans]
        is_marked = True
    else:
        marks = annotation_to_marks(output.annotation or Annotation())
        is_marked = False
    edit = form.get("edit", saved.edit if saved else "")
    error_message = ""
    if form:
        try:
            updated_marks = _update_marks(marks, output.text, form)
            is_marked = is_marked or updated_marks != marks or "confirm" in form
            marks = updated_marks
            is_edited = edit.replace("\r\n", "\n").strip() not in ("", output.text.strip())
            if "discard" in form or not (is_marked or is_edited):
                all_corrections.filter(owner=user).delete()
            else:
                spans = list(marks) if is_marked else None
                corrections.save(user, run, test, number, system, spans, edit)
        except InputError as error:
            error_message = str(error)
    context: dict[str, object] = {"url": request.path, "corrections": all_corrections}
    if not error_message and {"done", "confirm", "discard"} & form.keys():
        return render(request, "corrections/slot.html", context)
    context |= {
        "row": row,
        "text": output.text,
        "annotation": marks_to_annotation(marks, len(output.text)),
        "marks": [(mark, output.text[mark.start : mark.end]) for mark in marks],
        "edit": edit or output.text,
        "severities": SEVERITIES,
        "is_marked": is_marked,
        "error_message": error_message,
        "editor_id": f"{number}-{system_index}",
    }
    return render(request, "corrections/editor.html", context)


def _update_marks(marks: list[Mark], text: str, form: QueryDict) -> list[Mark]:
    """Apply the editor's form: change severities, remove marks, and add a mark."""
    severities = form.getlist("severity")
    if len(severities) != len(marks) or not {*severities, form.get("add", "minor")} <= {
        *SEVERITIES
    }:
        raise InputError("this correction was changed on another page; check it, and try again")
    remaining = [
        mark.model_copy(update={"severity": severity})
        for index, (mark, severity) in enumerate(zip(marks, severities, strict=True))
        if form.get("drop") not in (str(index), "all")
    ]
    if "add" not in form:
        return remaining
    words = str(form.get("words", "")).strip()
    selection_start = str(form.get("start", ""))
    start = text.find(words, int(selection_start[:9]) if selection_start.isdecimal() else 0)
    if not words or start < 0:
        raise InputError("select the wrong words in the translation, or type them exactly")
    end = start + len(words)
    new_mark = Mark.model_validate({"start": start, "end": end, "severity": form["add"]})
    # The new mark replaces the marks inside it, except for omissions, which have no length.
    remaining = [
        mark
        for mark in remaining
        if mark.start == mark.end or not start <= mark.start <= mark.end <= end
    ]
    return sorted([*remaining, new_mark], key=lambda mark: mark.start)
