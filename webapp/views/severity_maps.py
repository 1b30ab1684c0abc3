"""The page that lists, adds and deletes severity maps."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.safestring import SafeString
from django.views.decorators.http import require_POST

from jobs.models import SeverityMap
from mtcore.core.languages import Direction
from mtcore.core.segments import Segment
from mtcore.metrics.reference_spans import ReferenceSpans
from mtcore.reporting.results import Output
from webapp.forms.severity_maps import SeverityMapForm
from webapp.presenters.highlights import highlight_output
from webapp.views.common import apply_as_owner

_EXAMPLE = Segment(
    "Your table for 4 is booked.", ("Ihr Tisch für 4 ist reserviert.",), Direction("en", "de")
)
_TRANSLATION = "Ihre Tabelle für 14 ist reserviert."


def index(request: HttpRequest) -> HttpResponse:
    form = SeverityMapForm(request.POST or None)
    if form.is_valid():
        form.instance.owner = request.user
        form.save()
        return redirect("severity-maps")
    rows = [(severity_map, _preview(severity_map)) for severity_map in SeverityMap.objects.all()]
    return render(
        request,
        "severity_maps/index.html",
        {"severity_maps": rows, "form": form, "example": _EXAMPLE},
    )


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(
        request, get_object_or_404(SeverityMap, pk=pk), SeverityMap.delete, "severity-maps"
    )


def _preview(severity_map: SeverityMap) -> SafeString:
    """The example's rewards, computed by the same code as in training. Each word is a token."""
    [annotation] = ReferenceSpans().annotate([_EXAMPLE], [_TRANSLATION])
    output = Output(text=_TRANSLATION, annotation=annotation)
    return highlight_output(output, (severity_map.weights, 1))
