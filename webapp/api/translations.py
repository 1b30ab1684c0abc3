"""API endpoints for a run's translations of its test sets."""

from django.db.models import QuerySet
from django.http import Http404, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request

from jobs.models import Run, Translation
from mtcore.reporting.results import SegmentOutputs
from webapp.api.schema import TypedJSONField, file_response_schema
from webapp.filters import TranslationFilter
from webapp.presenters.downloads import file_response, translation_rows
from webapp.presenters.tables import as_csv


class TranslationSerializer(serializers.ModelSerializer[Translation]):
    segment = TypedJSONField(SegmentOutputs, source="read_outputs.model_dump")

    class Meta:
        model = Translation
        fields = ["test", "number", "segment"]


class TranslationViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[Translation]):
    """A finished run's translations with their errors. `test` is an index into `summary.tests`."""

    queryset = Translation.objects.none()
    serializer_class = TranslationSerializer
    filterset_class = TranslationFilter

    def get_queryset(self) -> QuerySet[Translation]:
        return get_object_or_404(Run, pk=self.kwargs["run_id"]).translations.all()

    @extend_schema(responses=file_response_schema("text/csv"), filters=False)
    def spreadsheet(self, request: Request, run_id: int, test: int) -> StreamingHttpResponse:
        run = get_object_or_404(Run, pk=run_id)
        if test >= len(run.test_summaries):
            raise Http404
        return file_response(f"errata-run-{run.pk}-{test}.csv", as_csv(translation_rows(run, test)))
