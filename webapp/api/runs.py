from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import runs
from jobs.models import Run, Translation
from mtcore.events import Event
from mtcore.results import Comparison, Result, Summary
from webapp.api.schema import AnySpec, TypedJSONField
from webapp.downloads import model_response
from webapp.filters import RunFilter, TranslationFilter


class RunSerializer(serializers.ModelSerializer[Run]):
    owner: serializers.Field[Any, Any, Any, Any] = serializers.StringRelatedField(allow_null=True)
    name = serializers.CharField(max_length=200, allow_blank=True, default="")
    spec = TypedJSONField(AnySpec)
    results = TypedJSONField(list[Result], read_only=True)
    summary = TypedJSONField(Summary | None, read_only=True)

    class Meta:
        model = Run
        read_only_fields = ["id", "status", "error", "progress", "created", "started", "finished"]
        fields = [*read_only_fields, "name", "owner", "spec", "results", "summary"]

    def create(self, validated_data: dict[str, Any]) -> Run:
        return runs.launch(
            self.context["request"].user, validated_data["name"], validated_data["spec"]
        )


class EventQuery(serializers.Serializer[Any]):
    after = serializers.IntegerField(
        default=0, min_value=0, max_value=2**62, help_text="The last `seq` seen."
    )
    type = serializers.CharField(required=False, help_text="Only events of this type.")
    limit = serializers.IntegerField(default=10_000, min_value=1, max_value=10_000)


class EventPage(serializers.Serializer[Any]):
    results = TypedJSONField(
        list[Event], help_text="Each also has a `seq`. Type `status` marks a change of status."
    )
    more = serializers.BooleanField(help_text="Ask again, after the last `seq`, for more.")


class RunViewSet(
    mixins.CreateModelMixin, mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Run]
):
    """Runs: launch one from a spec, follow its events, and take its results and its model."""

    queryset = Run.objects.select_related("owner")
    serializer_class = RunSerializer
    filterset_class = RunFilter

    def perform_destroy(self, instance: Run) -> None:
        runs.delete(instance)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """End a queued or running run."""
        run = self.get_object()
        runs.cancel(run)
        return Response(self.get_serializer(run).data)

    @extend_schema(parameters=[EventQuery], responses=EventPage)
    @action(["GET"], detail=True)
    def events(self, request: Request, pk: str) -> Response:
        """The run's log, in order. The socket `/ws/runs/{id}/?after=N` sends the same, live."""
        query = EventQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        wanted, limit = query.validated_data, query.validated_data["limit"]
        events = self.get_object().events.filter(seq__gt=wanted["after"])
        page = list(
            (events.filter(type=wanted["type"]) if "type" in wanted else events)[: limit + 1]
        )
        return Response(
            {"results": [event.as_json() for event in page[:limit]], "more": len(page) > limit}
        )

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def model(self, request: Request, pk: str) -> StreamingHttpResponse:
        """The tuned model, as a zipped Hugging Face folder."""
        return model_response(self.get_object())

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force or self.action == "model")


class TranslationSerializer(serializers.ModelSerializer[Translation]):
    segment = TypedJSONField(Comparison, source="data")

    class Meta:
        model = Translation
        fields = ["test", "number", "segment"]


class TranslationViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[Translation]):
    """A finished run's translations with their errors. `test` is a place in `summary.tests`."""

    queryset = Translation.objects.none()
    serializer_class = TranslationSerializer
    filterset_class = TranslationFilter

    def get_queryset(self) -> QuerySet[Translation]:
        return get_object_or_404(Run, pk=self.kwargs["run_id"]).translations.all()
