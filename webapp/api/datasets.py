from collections.abc import Callable, Sequence
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, mixins, parsers, permissions, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import datasets, uploads
from jobs.models import Dataset
from mtcore.data.checks import FLAGS, CheckSummary
from mtcore.data.skipped import SkippedUnits
from mtcore.errors import InputError
from webapp.api.common import checked
from webapp.api.schema import TypedJSONField, form_schema
from webapp.dataset_rows import rows_of
from webapp.forms.datasets import CleanForm, SplitForm, UploadForm


class DatasetSerializer(serializers.ModelSerializer[Dataset]):
    owner: serializers.Field[Any, Any, Any, Any] = serializers.StringRelatedField(allow_null=True)
    skipped = TypedJSONField(dict[str, int])
    notes = TypedJSONField(list[str])
    checks = TypedJSONField(CheckSummary | None, help_text="Null until the checks have run.")
    progress = serializers.FloatField(
        allow_null=True, help_text="Of the import or the checks, from 0 to 1."
    )

    class Meta:
        model = Dataset
        exclude = ["task"]


class RowQuery(serializers.Serializer[Any]):
    q = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=1000,
        help_text="Text in the source or a reference.",
    )
    flag = serializers.ChoiceField(FLAGS, default=None, allow_null=True)


class RowSerializer(serializers.Serializer[Any]):
    source = serializers.CharField()  # type: ignore[assignment]
    reference = serializers.CharField(allow_null=True)
    references = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Only if there are several."
    )


class SkippedSerializer(serializers.Serializer[Any]):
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
        form = _valid(UploadForm, request)
        try:
            return Response(self.get_serializer(form.save(request.user)).data, 201)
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
        query = checked(RowQuery, request.query_params)

        def as_json(row: Any) -> dict[str, Any]:
            _, segment = row
            several = {"references": segment.references} if len(segment.references) > 1 else {}
            return {"source": segment.source, "reference": segment.reference, **several}

        return self._page(rows_of(self.get_object(), **query), as_json)

    @extend_schema(responses=SkippedSerializer(many=True), filters=False)
    @action(["GET"], detail=True)
    def skipped(self, request: Request, pk: str) -> Response:
        """Each unit that the import left out, and why."""
        return self._page(SkippedUnits(self.get_object().path), lambda unit: unit._asdict())

    @extend_schema(
        request={"application/json": form_schema(CleanForm)}, responses={201: DatasetSerializer}
    )
    @action(["POST"], detail=True, permission_classes=_SIGNED_IN)
    def clean(self, request: Request, pk: str) -> Response:
        """Make a copy without the flagged rows."""
        drop = _valid(CleanForm, request).cleaned_data["drop"] or FLAGS
        return Response(
            self.get_serializer(datasets.clean(request.user, self.get_object(), drop)).data, 201
        )

    @extend_schema(
        request={"application/json": form_schema(SplitForm)},
        responses={201: DatasetSerializer(many=True)},
        filters=False,
    )
    @action(["POST"], detail=True, permission_classes=_SIGNED_IN, pagination_class=None)
    def split(self, request: Request, pk: str) -> Response:
        """Make train, dev and test sets, in that order, with near-duplicates on one side."""
        parts = datasets.split(request.user, self.get_object(), _valid(SplitForm, request).options)
        return Response(self.get_serializer(parts, many=True).data, 201)

    def _page(self, rows: Sequence[Any], as_json: Callable[[Any], Any]) -> Response:
        return self.get_paginated_response(
            [as_json(row) for row in self.paginate_queryset(rows) or ()]
        )


def _valid(kind: Any, request: Request) -> Any:
    """The API takes the same fields as the page's form, and no others."""
    if not isinstance(request.data, dict):
        raise exceptions.ParseError("send a JSON object")
    form = kind(request.data, request.FILES)
    errors = {name: ["there is no such field"] for name in request.data if name not in form.fields}
    if errors := errors | {
        "detail" if name == "__all__" else name: list(why) for name, why in form.errors.items()
    }:
        raise exceptions.ValidationError(errors)
    return form
