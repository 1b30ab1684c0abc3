"""API endpoints that compare runs."""

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.services.comparisons import Report
from webapp.api.schema import TypedJSONField, file_response_schema
from webapp.forms.compare import CompareForm
from webapp.presenters import comparison
from webapp.presenters.downloads import file_response
from webapp.presenters.latex import as_latex
from webapp.presenters.tables import as_csv


@extend_schema_serializer(many=False)
class ReportSerializer(serializers.Serializer[object]):
    comparison = TypedJSONField(Report)


_QUERY_PARAMETERS = [
    OpenApiParameter(
        name, int, required=field.required, description=field.help_text, many=name == "run"
    )
    for name, field in CompareForm.base_fields.items()
]


@extend_schema(parameters=_QUERY_PARAMETERS)
class CompareViewSet(viewsets.ViewSet):
    """Compare the systems of several runs on a test set that the runs share."""

    @extend_schema(responses=ReportSerializer)
    def list(self, request: Request) -> Response:
        return Response({"comparison": _report(request).model_dump()})

    @extend_schema(responses=file_response_schema("text/csv"))
    @action(["GET"], detail=False)
    def csv(self, request: Request) -> StreamingHttpResponse:
        return file_response("errata-comparison.csv", as_csv(comparison.csv_rows(_report(request))))

    @extend_schema(responses=file_response_schema("application/x-tex"))
    @action(["GET"], detail=False)
    def latex(self, request: Request) -> StreamingHttpResponse:
        tables = comparison.comparison_tables(_report(request))
        return file_response("errata-comparison.tex", [as_latex(tables).encode()])

    @extend_schema(responses=file_response_schema("text/html"))
    @action(["GET"], detail=False)
    def html(self, request: Request) -> StreamingHttpResponse:
        return file_response(
            "errata-comparison.html", [comparison.as_html(_report(request)).encode()]
        )


def _report(request: Request) -> Report:
    return CompareForm(request.query_params).report()
