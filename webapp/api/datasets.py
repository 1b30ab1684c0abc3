"""API endpoints that import, read, download, clean, split and merge datasets."""

from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, permissions, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Dataset
from jobs.services import datasets
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.data.checks import FLAGS, CheckSummary
from mtcore.data.ratings import Mark, Rating
from mtcore.data.skipped import SkippedUnits
from mtcore.data.writers.registry import OUTPUT_FORMATS
from webapp.accounts import signed_in_user
from webapp.api.common import OwnedSerializer, validate_data, validate_form
from webapp.api.schema import PydanticJSONField, TypedJSONField, file_response_schema, form_schema
from webapp.forms.datasets import CleanForm, MergeForm, SplitForm, UploadForm
from webapp.presenters.dataset_rows import load_ratings, select_rows, skipped_rows
from webapp.presenters.downloads import dataset_response, file_response, source_lines
from webapp.request_checks import FormParser, JSONParser, MultiPartParser


class DatasetSerializer(OwnedSerializer[Dataset]):
    skipped = TypedJSONField(dict[str, int])
    notes = TypedJSONField(list[str])
    checks = PydanticJSONField(CheckSummary | None, help_text="Null until the checks have run.")
    progress = serializers.FloatField(
        allow_null=True, help_text="The progress of the import or the checks, from 0 to 1."
    )

    class Meta:
        model = Dataset
        exclude = ["task", "error_seen"]


class RowQuery(serializers.Serializer[object]):
    q = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=1000,
        help_text="Text to search for in the source and the references.",
    )
    flag = serializers.ChoiceField(FLAGS, default=None, allow_null=True)


class RowSerializer(serializers.Serializer[object]):
    source = serializers.CharField()  # type: ignore[assignment]
    reference = serializers.CharField(allow_null=True)
    references = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="Present only if there are several references.",
    )
    translation = serializers.CharField(
        required=False, help_text="Present only if the data is rated."
    )
    spans = TypedJSONField(list[Mark], required=False)


class SkippedSerializer(serializers.Serializer[object]):
    position = serializers.IntegerField(help_text="The unit's line or row number in the file.")
    reason = serializers.CharField()
    excerpt = serializers.CharField()
    file = serializers.CharField(
        required=False, help_text="Present only if the dataset has several files or sheets."
    )


# Cleaning, splitting and merging do not change a dataset, so they are not limited to its owner.
_SIGNED_IN = [permissions.IsAuthenticated]


class DatasetViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Dataset]):
    """Datasets. Their segments never change; cleaning, splitting and merging make new datasets."""

    queryset = Dataset.objects.select_related("owner", "task")
    serializer_class = DatasetSerializer
    filterset_fields = ["status", "source_lang", "target_lang"]
    parser_classes = [MultiPartParser, FormParser, JSONParser]

    def get_queryset(self) -> QuerySet[Dataset]:
        return datasets.listed() if self.action == "list" else super().get_queryset()

    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Get a dataset. A failed one leaves the list once its owner has got its `error` here."""
        dataset = self.get_object()
        datasets.mark_error_seen(dataset, signed_in_user(request))
        return Response(self.get_serializer(dataset).data)

    @extend_schema(
        request={"multipart/form-data": form_schema(UploadForm)}, responses={201: DatasetSerializer}
    )
    def create(self, request: Request) -> Response:
        """Import one or more files as one dataset, in order. A large one has the status `importing`
        at first. If a file's columns are ambiguous, the response is a 400 with a `preview`; send
        the files again with `source_column` and `target_columns`."""
        form = validate_form(UploadForm, request)
        try:
            return Response(self.get_serializer(form.save(signed_in_user(request))).data, 201)
        except InputError:
            form.discard_files()
            raise

    @extend_schema(
        request={"application/json": form_schema(MergeForm)}, responses={201: DatasetSerializer}
    )
    @action(["POST"], detail=False, permission_classes=_SIGNED_IN)
    def merge(self, request: Request) -> Response:
        """Make one dataset of all the rows of several, in the order given."""
        values = validate_form(MergeForm, request).cleaned_data
        merged = datasets.merge(signed_in_user(request), values["name"], values["datasets"])
        return Response(self.get_serializer(merged).data, 201)

    def perform_destroy(self, instance: Dataset) -> None:
        datasets.delete(instance)

    @extend_schema(parameters=[RowQuery], responses=RowSerializer(many=True), filters=False)
    @action(["GET"], detail=True)
    def segments(self, request: Request, pk: str) -> Response:
        """List the rows in file order."""
        query = validate_data(RowQuery, request.query_params)
        dataset = self.get_object()
        rows: Any = self.paginate_queryset(select_rows(dataset, **query))
        ratings = load_ratings(dataset, rows)
        return self.get_paginated_response(
            [_row_json(segment, rating) for (_, segment), rating in zip(rows, ratings, strict=True)]
        )

    @extend_schema(responses=file_response_schema("text/plain"))
    @action(["GET"], detail=True)
    def sources(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Download the sources, one on each line, for another system to translate."""
        dataset = self.get_object()
        if not dataset.is_ready:
            raise InputError("this dataset is not ready")
        return file_response(f"errata-sources-{dataset.pk}.txt", source_lines(dataset.corpus()))

    @extend_schema(
        parameters=[OpenApiParameter("file_format", str, "path", enum=list(OUTPUT_FORMATS))],
        responses=file_response_schema("*/*"),
    )
    @action(["GET"], detail=True, url_path=r"download/(?P<file_format>\w+)")
    def download(self, request: Request, pk: str, file_format: str) -> StreamingHttpResponse:
        """Download every row. If the format cannot hold the dataset, the response is a 400."""
        return dataset_response(self.get_object(), file_format)

    @extend_schema(responses=SkippedSerializer(many=True), filters=False)
    @action(["GET"], detail=True)
    def skipped(self, request: Request, pk: str) -> Response:
        """List the units that the import skipped, with the reason for each."""
        units = SkippedUnits(self.get_object().path)
        indices: Any = self.paginate_queryset(range(len(units)))
        return self.get_paginated_response(skipped_rows(units, indices))

    @extend_schema(
        request={"application/json": form_schema(CleanForm)}, responses={201: DatasetSerializer}
    )
    @action(["POST"], detail=True, permission_classes=_SIGNED_IN)
    def clean(self, request: Request, pk: str) -> Response:
        """Make a copy without the flagged rows."""
        drop = validate_form(CleanForm, request).cleaned_data["drop"] or FLAGS
        cleaned = datasets.clean(signed_in_user(request), self.get_object(), drop)
        return Response(self.get_serializer(cleaned).data, 201)

    @extend_schema(
        request={"application/json": form_schema(SplitForm)},
        responses={201: DatasetSerializer(many=True)},
        filters=False,
    )
    @action(["POST"], detail=True, permission_classes=_SIGNED_IN, pagination_class=None)
    def split(self, request: Request, pk: str) -> Response:
        """Make train, dev and test sets, in that order. Near-duplicates stay in the same set."""
        parts = datasets.split(
            signed_in_user(request), self.get_object(), validate_form(SplitForm, request).options
        )
        return Response(self.get_serializer(parts, many=True).data, 201)


def _row_json(segment: Segment, rating: Rating | None) -> dict[str, object]:
    row: dict[str, object] = {"source": segment.source, "reference": segment.reference}
    if len(segment.references) > 1:
        row["references"] = segment.references
    if rating:
        with_spans = rating.model_copy(update={"spans": rating.marks(segment)})
        row |= with_spans.model_dump(exclude_defaults=True)
    return row
