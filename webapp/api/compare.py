from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.services.comparisons import Report
from webapp.api.schema import TypedJSONField, file_of
from webapp.forms.compare import CompareForm
from webapp.presenters import comparison
from webapp.presenters.downloads import attachment
from webapp.presenters.tables import as_csv, as_latex


@extend_schema_serializer(many=False)
class ReportSerializer(serializers.Serializer[Any]):
    comparison = TypedJSONField(Report)


_QUERY = [
    OpenApiParameter(
        name, int, required=field.required, description=field.help_text, many=name == "run"
    )
    for name, field in CompareForm.base_fields.items()
]


@extend_schema(parameters=_QUERY)
class CompareViewSet(viewsets.ViewSet):
    """The systems of some runs, on a test set that they share."""

    @extend_schema(responses=ReportSerializer)
    def list(self, request: Request) -> Response:
        return Response({"comparison": _report(request).model_dump()})

    @extend_schema(responses=file_of("text/csv"))
    @action(["GET"], detail=False)
    def csv(self, request: Request) -> StreamingHttpResponse:
        return attachment("errata-comparison.csv", as_csv(comparison.rows_of(_report(request))))

    @extend_schema(responses=file_of("application/x-tex"))
    @action(["GET"], detail=False)
    def latex(self, request: Request) -> StreamingHttpResponse:
        tables = comparison.tables_of(_report(request))
        return attachment("errata-comparison.tex", [as_latex(tables).encode()])

    @extend_schema(responses=file_of("text/html"))
    @action(["GET"], detail=False)
    def html(self, request: Request) -> StreamingHttpResponse:
        return attachment("errata-comparison.html", [comparison.as_html(_report(request)).encode()])


def _report(request: Request) -> Report:
    return CompareForm(request.query_params).report()
