"""Permissions, paging and errors, for all of the API."""

from typing import Any, TypeVar

from rest_framework import exceptions, negotiation, pagination, permissions, serializers, views
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models.base import Owned
from jobs.services.interactive import NoAnswer
from mtcore.core.errors import InputError, SpecError
from mtcore.data.import_options import AmbiguousColumns

M = TypeVar("M", bound=Owned)


class OwnerChanges(permissions.IsAuthenticated):
    """Whoever is signed in may read. Only an owner or an admin may change or delete."""

    message = "only its owner or an admin may do this, and nobody may change what is built in"

    def has_object_permission(self, request: Request, view: Any, obj: Any) -> bool:
        return request.method in permissions.SAFE_METHODS or obj.may_change(request.user)


class OwnedSerializer(serializers.ModelSerializer[M]):
    owner: serializers.Field[Any, Any, Any, Any] = serializers.StringRelatedField(allow_null=True)


class Pagination(pagination.LimitOffsetPagination):
    default_limit = 100
    max_limit = 10_000


class Negotiation(negotiation.DefaultContentNegotiation):
    """A download has its own type, whatever the client says that it accepts."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        try:
            return super().select_renderer(request, renderers, format_suffix)
        except exceptions.NotAcceptable:
            return renderers[0], renderers[0].media_type


def checked(kind: type[serializers.Serializer[Any]], data: Any) -> Any:
    serializer = kind(data=data)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


def valid_form(kind: Any, request: Request) -> Any:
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


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, AmbiguousColumns):
        return Response({"detail": str(error), "preview": error.preview.model_dump()}, 400)
    if isinstance(error, NoAnswer):
        return Response({"detail": str(error)}, 503)
    if isinstance(error, SpecError):
        problems = {field: [why] for field, why in error.problems.items()}
        error = exceptions.ValidationError(problems if "grid" in problems else {"spec": problems})
    elif isinstance(error, InputError):
        error = exceptions.ParseError(str(error))
    return views.exception_handler(error, context)
