"""What can be done with a run's model."""

from typing import Any

from django.http import StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Export, Run
from jobs.models.base import Status
from jobs.services import exports, interactive
from mtcore.export.interactive import MAX_CHARACTERS
from mtcore.export.interactive import Request as Question
from mtcore.reporting.results import SegmentOutputs
from webapp.api.common import checked
from webapp.api.schema import TypedJSONField, file_of
from webapp.presenters.downloads import zipped


class ExportSerializer(serializers.ModelSerializer[Export]):
    class Meta:
        model = Export
        fields = read_only_fields = ["status", "error"]


class QuestionSerializer(serializers.Serializer[Any]):
    source = serializers.CharField(max_length=MAX_CHARACTERS)  # type: ignore[assignment]
    reference = serializers.CharField(max_length=MAX_CHARACTERS, default="", allow_blank=True)


class AnswerSerializer(serializers.Serializer[Any]):
    segment = TypedJSONField(SegmentOutputs)


class ShippingActions(viewsets.GenericViewSet[Run]):
    """None of these changes the run, so they are not for its owner alone."""

    @extend_schema(responses=file_of("application/zip"))
    @action(["GET"], detail=True)
    def model(self, request: Request, pk: str) -> StreamingHttpResponse:
        """The tuned model, as a zipped Hugging Face or COMET folder."""
        run = self.get_object()
        run.check_model()
        return zipped(run.folder.model, f"errata-run-{run.pk}")

    @extend_schema(request=None, responses=ExportSerializer)
    @action(["GET", "POST"], detail=True, permission_classes=[IsAuthenticated])
    def export(self, request: Request, pk: str) -> Response:
        """POST starts the conversion to CTranslate2, and GET follows it."""
        run = self.get_object()
        found = (
            exports.start(run) if request.method == "POST" else get_object_or_404(Export, run=run)
        )
        return Response(ExportSerializer(found).data)

    @extend_schema(responses=file_of("application/zip"))
    @action(["GET"], detail=True)
    def ctranslate2(self, request: Request, pk: str) -> StreamingHttpResponse:
        """The export, zipped, once it has succeeded."""
        export = get_object_or_404(Export, run=self.get_object(), status=Status.SUCCEEDED)
        return zipped(export.folder, f"errata-run-{export.run_id}-ctranslate2")

    @extend_schema(request=QuestionSerializer, responses=AnswerSerializer)
    @action(["POST"], detail=True, permission_classes=[IsAuthenticated])
    def translate(self, request: Request, pk: str) -> Response:
        """Translate with the base and tuned models, and mark the errors."""
        question = Question(**checked(QuestionSerializer, request.data))
        return Response(
            {"segment": interactive.translate(self.get_object(), question).model_dump()}
        )
