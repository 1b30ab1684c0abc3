"""API endpoints that download a run's model, convert it, or translate with it."""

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
from mtcore.export.interactive import MAX_CHARACTERS, TranslationRequest
from mtcore.reporting.results import SegmentOutputs
from webapp.api.common import validate_data
from webapp.api.schema import TypedJSONField, file_response_schema
from webapp.disconnects import disconnect_event
from webapp.presenters.downloads import zip_response


class ExportSerializer(serializers.ModelSerializer[Export]):
    class Meta:
        model = Export
        fields = read_only_fields = ["status", "error"]


class QuestionSerializer(serializers.Serializer[object]):
    source = serializers.CharField(max_length=MAX_CHARACTERS)  # type: ignore[assignment]
    reference = serializers.CharField(max_length=MAX_CHARACTERS, default="", allow_blank=True)


class AnswerSerializer(serializers.Serializer[object]):
    segment = TypedJSONField(SegmentOutputs)


class ModelActions(viewsets.GenericViewSet[Run]):
    """These actions do not change the run, so any signed-in user may call them."""

    @extend_schema(responses=file_response_schema("application/zip"))
    @action(["GET"], detail=True)
    def model(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Download the tuned model as a zipped Hugging Face or COMET folder."""
        run = self.get_object()
        run.require_model()
        return zip_response(run.folder.model, f"errata-run-{run.pk}")

    @extend_schema(request=None, responses=ExportSerializer)
    @action(["GET", "POST"], detail=True, permission_classes=[IsAuthenticated])
    def export(self, request: Request, pk: str) -> Response:
        """POST starts the conversion to CTranslate2, and GET returns its status."""
        run = self.get_object()
        export = (
            exports.start(run) if request.method == "POST" else get_object_or_404(Export, run=run)
        )
        return Response(ExportSerializer(export).data)

    @extend_schema(responses=file_response_schema("application/zip"))
    @action(["GET"], detail=True)
    def ctranslate2(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Download the zipped CTranslate2 model, after its conversion has succeeded."""
        export = get_object_or_404(Export, run=self.get_object(), status=Status.SUCCEEDED)
        return zip_response(export.folder, f"errata-run-{export.run_id}-ctranslate2")

    @extend_schema(request=QuestionSerializer, responses=AnswerSerializer)
    @action(["POST"], detail=True, permission_classes=[IsAuthenticated])
    def translate(self, request: Request, pk: str) -> Response:
        """Translate with the base and tuned models, and mark the errors."""
        translation_request = TranslationRequest(**validate_data(QuestionSerializer, request.data))
        segment = interactive.translate(
            self.get_object(), translation_request, disconnect_event(request)
        )
        return Response({"segment": segment.model_dump()})
