from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, parsers, permissions, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Dataset
from jobs.services import datasets, uploads
from mtcore.core.errors import InputError
from mtcore.data.checks import FLAGS, CheckSummary
from mtcore.data.ratings import Mark, Rating
from mtcore.data.skipped import SkippedUnits
from webapp.accounts import signed_in_user
from webapp.api.common import OwnedSerializer, validate_data, validate_form
from webapp.api.schema import PydanticJSONField, TypedJSONField, file_response_schema, form_schema
from webapp.forms.datasets import CleanForm, SplitForm, UploadForm
from webapp.presenters.dataset_rows import load_ratings, select_rows
from webapp.presenters.downloads import file_response, source_lines


class DatasetSerializer(OwnedSerializer[Dataset]):
    skipped = TypedJSONField(dict[str, int])
    notes = TypedJSONField(list[str])
    checks = PydanticJSONField(CheckSummary | None, help_text="Null until the checks have run.")
    progress = serializers.FloatField(
        allow_null=True, help_text="Of the import or the checks, from 0 to 1."
    )

    class Meta:
        model = Dataset
        exclude = ["task"]


class RowQuery(serializers.Serializer[object]):
    q = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=1000,
        help_text="Text in the source or a reference.",
    )
    flag = serializers.ChoiceField(FLAGS, default=None, allow_null=True)


class RowSerializer(serializers.Serializer[object]):
    source = serializers.CharField()  # type: ignore[assignment]
    reference = serializers.CharField(allow_null=True)
    references = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Only if there are several."
    )
    translation = serializers.CharField(required=False, help_text="Only if the data is rated.")
    spans = TypedJSONField(list[Mark], required=False)


class SkippedSerializer(serializers.Serializer[object]):
    position = serializers.IntegerField(help_text="Its line or row in the file.")
    reason = serializers.CharField()
    excerpt = serializers.CharField()


_SIGNED_IN = [permissions.IsAuthenticated]  # these only read the dataset, and make new ones


class DatasetViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Dataset]):
    """Datasets. Their segments never change; cleaning and splitting make new ones."""

    queryset = Dataset.objects.select_related("owner", "task")
    serializer_class = DatasetSerializer
    filterset_fields = ["status", "source_lang", "target_lang"]
    parser_classes = [parsers.MultiPartParser, parsers.FormParser, parsers.JSONParser]

    @extend_schema(
        request={"multipart/form-data": form_schema(UploadForm)}, responses={201: DatasetSerializer}
    )
    def create(self, request: Request) -> Response:
        """Import a file. A large one is `importing` at first. If its columns are unclear, the
        400 has a `preview`; send it again with `source_column` and `target_columns`."""
        form = validate_form(UploadForm, request)
        try:
            return Response(self.get_serializer(form.save(signed_in_user(request))).data, 201)
        except InputError:
            if form.upload:
                uploads.discard(form.upload)
            raise

    def perform_destroy(self, instance: Dataset) -> None:
        datasets.delete(instance)

    @extend_schema(parameters=[RowQuery], responses=RowSerializer(many=True), filters=False)
    @action(["GET"], detail=True)
    def segments(self, request: Request, pk: str) -> Response:
        """The rows, in file order."""
        query = validate_data(RowQuery, request.query_params)

        dataset = self.get_object()
        rows: Any = self.paginate_queryset(select_rows(dataset, **query))

        def as_json(row: Any, rating: Rating | None) -> dict[str, Any]:
            _, segment = row
            several = {"references": segment.references} if len(segment.references) > 1 else {}
            rated = rating and rating.model_copy(update={"spans": rating.marks(segment)})
            more = rated.model_dump(exclude_defaults=True) if rated else {}
            return {"source": segment.source, "reference": segment.reference, **several, **more}

        return self.get_paginated_response(list(map(as_json, rows, load_ratings(dataset, rows))))

    @extend_schema(responses=file_response_schema("text/plain"))
    @action(["GET"], detail=True)
    def sources(self, request: Request, pk: str) -> StreamingHttpResponse:
        """A line for each segment, for another system to translate."""
        dataset = self.get_object()
        if not dataset.is_ready:
            raise InputError("this dataset is not ready")
        return file_response(f"errata-sources-{dataset.pk}.txt", source_lines(dataset.corpus()))

    @extend_schema(responses=SkippedSerializer(many=True), filters=False)
    @action(["GET"], detail=True)
    def skipped(self, request: Request, pk: str) -> Response:
        """Each unit that the import left out, and why."""
        units: Any = self.paginate_queryset(SkippedUnits(self.get_object().path))
        return self.get_paginated_response([unit._asdict() for unit in units])

    @extend_schema(
        request={"application/json": form_schema(CleanForm)}, responses={201: DatasetSerializer}
    )
    @action(["POST"], detail=True, permission_classes=_SIGNED_IN)
    def clean(self, request: Request, pk: str) -> Response:
        """Make a copy without the flagged rows."""
        drop = validate_form(CleanForm, request).cleaned_data["drop"] or FLAGS
        return Response(
            self.get_serializer(
                datasets.clean(signed_in_user(request), self.get_object(), drop)
            ).data,
            201,
        )

    @extend_schema(
        request={"application/json": form_schema(SplitForm)},
        responses={201: DatasetSerializer(many=True)},
        filters=False,
    )
    @action(["POST"], detail=True, permission_classes=_SIGNED_IN, pagination_class=None)
    def split(self, request: Request, pk: str) -> Response:
        """Make train, dev and test sets, in that order, with near-duplicates on one side."""
        parts = datasets.split(
            signed_in_user(request), self.get_object(), validate_form(SplitForm, request).options
        )
        return Response(self.get_serializer(parts, many=True).data, 201)
