"""API endpoints that launch, control and follow runs."""

from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Run
from jobs.models.base import MAX_ID
from jobs.models.run import StageProgress
from jobs.scheduling.dispatch import QueueSnapshot
from jobs.services import runs
from mtcore.reporting.events import Check, Event, Margins, Step
from mtcore.reporting.results import Result, Summary
from webapp.api.common import OwnedSerializer, validate_data
from webapp.api.exports import ModelActions
from webapp.api.schema import AnySpec, PydanticJSONField, TypedJSONField
from webapp.filters import RunFilter
from webapp.presenters.curves import load_curves


class RunSerializer(OwnedSerializer[Run]):
    name = serializers.CharField(max_length=200, allow_blank=True, default="")
    spec = TypedJSONField(AnySpec)
    progress = PydanticJSONField(StageProgress | None, read_only=True)
    results = PydanticJSONField(list[Result], read_only=True)
    place = serializers.SerializerMethodField(
        help_text="The position of a queued run in the queue, starting at 1."
    )
    obstacle = serializers.SerializerMethodField(
        help_text="The reason why no worker can take the run, or an empty string."
    )
    summary = PydanticJSONField(Summary | None, read_only=True)

    class Meta:
        model = Run
        read_only_fields = ["id", "status", "error", "created", "started", "finished"]
        read_only_fields += ["sweep", "cell"]
        fields = [*read_only_fields, "name", "owner", "spec", "progress", "results", "summary"]
        fields += ["queue", "priority", "place", "obstacle"]

    def create(self, validated_data: dict[str, Any]) -> Run:
        spec = validated_data.pop("spec")
        return runs.launch(self.context["request"].user, raw_spec=spec, **validated_data)

    def get_place(self, run: Run) -> int | None:
        return self._queue.queue_position(run)

    def get_obstacle(self, run: Run) -> str:
        return self._queue.blocked_reason(run)

    @cached_property
    def _queue(self) -> QueueSnapshot:
        return QueueSnapshot()


class ScheduleSerializer(serializers.ModelSerializer[Run]):
    class Meta:
        model = Run
        fields = ["queue", "priority"]


class EventQuery(serializers.Serializer[object]):
    after = serializers.IntegerField(
        default=0,
        min_value=0,
        max_value=MAX_ID,
        help_text="Return only the events after this `seq`.",
    )
    type = serializers.CharField(required=False, help_text="Return only the events of this type.")
    limit = serializers.IntegerField(default=1000, min_value=1, max_value=10_000)


class EventPage(serializers.Serializer[object]):
    results = TypedJSONField(
        list[Event], help_text="Each event also has a `seq`. A `status` event reports a new status."
    )
    more = serializers.BooleanField(
        help_text="True if there are more events. To get them, set `after` to the last `seq`."
    )


class CurveQuery(serializers.Serializer[object]):
    first = serializers.IntegerField(default=0, min_value=0, max_value=10**9)
    last = serializers.IntegerField(default=None, min_value=0, max_value=10**9)


class Curves(serializers.Serializer[object]):
    seq = serializers.IntegerField(
        help_text="To receive later events, open the WebSocket with `after` set to this value."
    )
    events = TypedJSONField(list[Step | Check | Margins])


class RunViewSet(
    ModelActions,
    mixins.CreateModelMixin,
    mixins.DestroyModelMixin,
    viewsets.ReadOnlyModelViewSet[Run],
):
    """Launch a run from a spec, follow its events, and get its results and its model."""

    queryset = Run.objects.select_related("owner").defer("pins")
    serializer_class = RunSerializer
    filterset_class = RunFilter

    def perform_destroy(self, instance: Run) -> None:
        runs.delete(instance)

    @extend_schema(request=ScheduleSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change a run's `priority` or `queue`."""
        run = self.get_object()
        runs.reschedule(run, **validate_data(ScheduleSerializer, request.data))
        return Response(self.get_serializer(run).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel a queued or running run."""
        run = self.get_object()
        runs.cancel(run)
        return Response(self.get_serializer(run).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        """Queue a failed or cancelled run again. It continues from its last checkpoint."""
        run = self.get_object()
        runs.resume(run)
        return Response(self.get_serializer(run).data)

    @extend_schema(parameters=[EventQuery], responses=EventPage)
    @action(["GET"], detail=True)
    def events(self, request: Request, pk: str) -> Response:
        """List the run's events in order. The WebSocket `/ws/runs/{id}/?after=N` streams them."""
        query = validate_data(EventQuery, request.query_params)
        limit = query["limit"]
        events = self.get_object().events.filter(seq__gt=query["after"])
        if "type" in query:
            events = events.filter(type=query["type"])
        page = list(events[: limit + 1])
        return Response(
            {"results": [event.as_json() for event in page[:limit]], "more": len(page) > limit}
        )

    @extend_schema(parameters=[CurveQuery], responses=Curves)
    @action(["GET"], detail=True)
    def curves(self, request: Request, pk: str) -> Response:
        """Get at most 1,000 events of each type, evenly spaced from step `first` to `last`."""
        return Response(
            load_curves(self.get_object(), **validate_data(CurveQuery, request.query_params))
        )
