"""API endpoints for sweeps."""

from typing import Any

from django.db.models import Prefetch
from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Run, Sweep
from jobs.services import sweeps
from mtcore.config.presets import deep_merge
from mtcore.config.sweeps import SWEEP_PRESETS, Grid
from webapp.api.common import OwnedSerializer
from webapp.api.schema import TypedJSONField, file_response_schema
from webapp.filters import SweepFilter
from webapp.presenters.downloads import file_response
from webapp.presenters.latex import as_latex
from webapp.presenters.sweep import SweepResults
from webapp.presenters.tables import as_csv


class CellSerializer(serializers.ModelSerializer[Run]):
    class Meta:
        model = Run
        fields = ["id", "cell", "status"]


class SweepSerializer(OwnedSerializer[Sweep]):
    name = serializers.CharField(max_length=200, allow_blank=True, default="")
    spec = serializers.DictField(help_text="The options that all the runs share.")
    grid = TypedJSONField(
        Grid,
        required=False,
        help_text="The values of each option that varies. Nested options have dotted names.",
    )
    preset = serializers.ChoiceField(list(SWEEP_PRESETS), required=False, write_only=True)
    queue = serializers.ChoiceField(Run.Queue.choices, default="auto", write_only=True)
    priority = serializers.IntegerField(min_value=-100, max_value=100, default=0, write_only=True)
    runs = CellSerializer(many=True, read_only=True)

    class Meta:
        model = Sweep
        fields = ["id", "name", "owner", "created", "spec", "grid", "preset", "runs"]
        fields += ["queue", "priority"]

    def create(self, validated_data: dict[str, Any]) -> Sweep:
        spec = validated_data["spec"]
        grid = validated_data.get("grid", {})
        if preset := SWEEP_PRESETS.get(validated_data.get("preset", "")):
            spec = spec if "preset" in spec else deep_merge(preset.spec, spec)
            grid = preset.grid | grid if isinstance(grid, dict) else grid
        schedule = {name: validated_data[name] for name in ("queue", "priority")}
        owner = self.context["request"].user
        sweep = sweeps.launch(owner, validated_data["name"], spec, grid, **schedule)
        return self.context["view"].get_queryset().get(pk=sweep.pk)  # with its runs in order


class SweepViewSet(
    mixins.CreateModelMixin, mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Sweep]
):
    """A sweep has one run for each cell of a grid. `runs/?sweep=ID` lists their results."""

    queryset = Sweep.objects.select_related("owner").prefetch_related(
        Prefetch("runs", Run.objects.only("cell", "status", "sweep").order_by("pk"))
    )
    serializer_class = SweepSerializer
    filterset_class = SweepFilter

    def perform_destroy(self, instance: Sweep) -> None:
        sweeps.delete(instance)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        sweeps.cancel(self.get_object())
        return Response(self.get_serializer(self.get_object()).data)

    @extend_schema(responses=file_response_schema("text/csv"))
    @action(["GET"], detail=True)
    def csv(self, request: Request, pk: str) -> StreamingHttpResponse:
        sweep = self.get_object()
        return file_response(
            f"errata-sweep-{sweep.pk}.csv", list(as_csv(_results(sweep).csv_rows()))
        )

    @extend_schema(responses=file_response_schema("application/x-tex"))
    @action(["GET"], detail=True)
    def latex(self, request: Request, pk: str) -> StreamingHttpResponse:
        sweep = self.get_object()
        return file_response(
            f"errata-sweep-{sweep.pk}.tex", [as_latex(_results(sweep).tables()).encode()]
        )


def _results(sweep: Sweep) -> SweepResults:
    return SweepResults(sweep, list(Run.objects.filter(sweep=sweep).order_by("pk")))
