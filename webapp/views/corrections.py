"""Correcting a translation in the heatmap, and the list of all corrections."""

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
    found = CorrectionFilter(request.GET, Correction.objects.select_related("run"))
    return render(
        request,
        "corrections/index.html",
        {"filter": found, "page": paginate(request, found.qs, 25)},
    )


@require_POST
def make_datasets(request: HttpRequest) -> HttpResponse:
    try:
        made = corrections.make_datasets(signed_in_user(request), CorrectionFilter(request.GET).qs)
    except InputError as error:
        messages.error(request, str(error))
        return redirect("corrections")
    return redirect("datasets" if made[1:] else made[0])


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
    output, form = row.outputs[system], request.POST
    on_it = Correction.objects.filter(run=run, test=test, number=number, system=system)
    own, fault = on_it.filter(owner=signed_in_user(request)).first(), ""
    is_marked = own is not None and own.spans is not None
    given = annotation_to_marks(output.annotation or Annotation())
    marks = [Mark(**span) for span in own.spans] if own and own.spans is not None else given
    edit = form.get("edit", own.edit if own else "")
    if form:
        try:
            changed = _changed(marks, output.text, form)
            is_marked = is_marked or changed != marks or "confirm" in form
            marks, is_edited = (
                changed,
                edit.replace("\r\n", "\n").strip() not in ("", output.text.strip()),
            )
            if "discard" in form or not (is_marked or is_edited):
                on_it.filter(owner=signed_in_user(request)).delete()
            else:
                spans = list(marks) if is_marked else None
                corrections.save(signed_in_user(request), run, test, number, system, spans, edit)
        except InputError as error:
            fault = str(error)
    context: dict[str, object] = {"url": request.path, "corrections": on_it}
    if not fault and {"done", "confirm", "discard"} & form.keys():
        return render(request, "corrections/slot.html", context)
    context |= {
        "row": row,
        "text": output.text,
        "annotation": marks_to_annotation(marks, len(output.text)),
        "marks": [(mark, output.text[mark.start : mark.end]) for mark in marks],
        "edit": edit or output.text,
        "severities": SEVERITIES,
        "is_marked": is_marked,
        "fault": fault,
        "id": f"{number}-{system_index}",
    }
    return render(request, "corrections/editor.html", context)


def _changed(marks: list[Mark], text: str, form: QueryDict) -> list[Mark]:
    grades = form.getlist("severity")
    if len(grades) != len(marks) or not {*grades, form.get("add", "minor")} <= {*SEVERITIES}:
        raise InputError("this correction was changed elsewhere; look it over, and try again")
    kept = [
        mark.model_copy(update={"severity": grade})
        for index, (mark, grade) in enumerate(zip(marks, grades, strict=True))
        if form.get("drop") not in (str(index), "all")
    ]
    if "add" not in form:
        return kept
    words, near = str(form.get("words", "")).strip(), str(form.get("start", ""))
    start = text.find(words, int(near[:9]) if near.isdecimal() else 0)
    if not words or start < 0:
        raise InputError("select the wrong words in the translation, or type them as they stand")
    new = Mark.model_validate({"start": start, "end": start + len(words), "severity": form["add"]})
    outside = [
        mark
        for mark in kept
        if mark.start == mark.end or not start <= mark.start <= mark.end <= new.end
    ]
    return sorted([*outside, new], key=lambda mark: mark.start)
