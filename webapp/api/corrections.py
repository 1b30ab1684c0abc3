"""API endpoints for reviewers' corrections."""

from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Correction, Run
from jobs.models.base import MAX_ID
from jobs.services import corrections
from mtcore.data.ratings import Mark
from webapp.accounts import signed_in_user
from webapp.api.datasets import DatasetSerializer
from webapp.api.schema import TypedJSONField, file_response_schema
from webapp.filters import CorrectionFilter
from webapp.presenters.downloads import file_response
from webapp.presenters.tables import as_tsv


class CorrectionSerializer(serializers.ModelSerializer[Correction]):
    run = serializers.PrimaryKeyRelatedField(
        queryset=Run.objects.all(), pk_field=serializers.IntegerField(min_value=0, max_value=MAX_ID)
    )
    test = serializers.IntegerField(default=0, min_value=0, max_value=10_000)
    spans = TypedJSONField(
        list[Mark] | None,
        default=None,
        allow_null=True,
        help_text="Null if only the text is edited.",
    )

    class Meta:
        model = Correction
        read_only_fields = ["id", "author", "updated", "source_lang", "target_lang"]
        read_only_fields += ["source", "reference", "translation"]
        fields = [*read_only_fields, "run", "test", "number", "system", "spans", "edit"]
        validators: list[Any] = []

    def create(self, validated_data: dict[str, Any]) -> Correction:
        validated_data.setdefault("edit", "")
        return corrections.save(self.context["request"].user, **validated_data)


class CorrectionViewSet(
    mixins.CreateModelMixin, mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Correction]
):
    """Corrections of translations. Correcting one again replaces your earlier correction."""

    queryset = Correction.objects.all()
    serializer_class = CorrectionSerializer
    filterset_class = CorrectionFilter

    @extend_schema(responses=file_response_schema("text/tab-separated-values"), filters=True)
    @action(["GET"], detail=False)
    def mqm(self, request: Request) -> StreamingHttpResponse:
        """Download the error spans in Google's MQM TSV format."""
        return file_response(
            "errata-corrections.tsv", as_tsv(corrections.as_mqm_rows(self._filtered_corrections()))
        )

    @extend_schema(responses=file_response_schema("application/jsonl"), filters=True)
    @action(["GET"], detail=False)
    def jsonl(self, request: Request) -> StreamingHttpResponse:
        """Download the error spans and edits as JSON Lines, with every text unchanged."""
        return file_response(
            "errata-corrections.jsonl", corrections.as_json_lines(self._filtered_corrections())
        )

    @extend_schema(request=None, responses={201: DatasetSerializer(many=True)})
    @action(["POST"], detail=False, pagination_class=None)
    def datasets(self, request: Request) -> Response:
        """For each language direction, make a dataset of the spans and a dataset of the edits."""
        datasets = corrections.make_datasets(
            signed_in_user(request), self.filter_queryset(self.get_queryset())
        )
        return Response(DatasetSerializer(datasets, many=True).data, 201)

    def _filtered_corrections(self) -> list[Correction]:
        return list(self.filter_queryset(self.get_queryset()).order_by("pk"))
