"""Permissions, pagination, validation and error handling for the whole API."""

from collections.abc import Iterable
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import NON_FIELD_ERRORS, TooManyFilesSent
from django.forms import Form
from rest_framework import exceptions, negotiation, pagination, permissions, serializers, views
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models.base import OwnedModel
from jobs.services.interactive import WorkerUnavailable
from mtcore.core.errors import InputError, SpecError
from mtcore.data.import_options import AmbiguousColumnsError
from webapp.accounts import signed_in_user
from webapp.faults import recognise_fault

FormT = TypeVar("FormT", bound=Form)
OwnedT = TypeVar("OwnedT", bound=OwnedModel)


class IsOwnerOrReadOnly(permissions.IsAuthenticated):
    """Any signed-in user may read. Only an owner or an admin may change or delete."""

    message = "only its owner or an admin may do this, and built-in items cannot be changed"

    def has_object_permission(self, request: Request, view: object, obj: OwnedModel) -> bool:
        return request.method in permissions.SAFE_METHODS or obj.is_editable_by(
            signed_in_user(request)
        )


class OwnedSerializer(serializers.ModelSerializer[OwnedT]):
    owner: serializers.Field[Any, Any, Any, Any] = serializers.StringRelatedField(allow_null=True)


class Pagination(pagination.LimitOffsetPagination):
    default_limit = 100
    max_limit = 10_000


class LenientNegotiation(negotiation.DefaultContentNegotiation):
    """Ignores an `Accept` header that no renderer matches, because a download sets its own type."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        try:
            return super().select_renderer(request, renderers, format_suffix)
        except exceptions.NotAcceptable:
            renderer = next(iter(renderers))
            return renderer, renderer.media_type


def validate_data(
    serializer_class: type[serializers.Serializer[Any]], data: object
) -> dict[str, Any]:
    serializer = serializer_class(data=data)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


def validate_form(form_class: type[FormT], request: Request) -> FormT:
    """Validate a request with a page's form, and refuse fields that the form does not have."""
    if not isinstance(request.data, dict):
        raise exceptions.ParseError("send a JSON object")
    form = form_class(request.data, request.FILES)
    errors = {name: ["there is no such field"] for name in request.data if name not in form.fields}
    for name, messages in form.errors.items():
        errors["detail" if name == NON_FIELD_ERRORS else name] = list(map(str, messages))
    if errors:
        raise exceptions.ValidationError(errors)
    return form


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if not isinstance(error, exceptions.APIException) and (fault := recognise_fault(error)):
        return Response(fault.as_json(), fault.status)
    if isinstance(error, AmbiguousColumnsError):
        return Response({"detail": str(error), "preview": error.preview.model_dump()}, 400)
    if isinstance(error, TooManyFilesSent):
        limit = settings.DATA_UPLOAD_MAX_NUMBER_FILES
        return Response({"detail": f"send at most {limit} files, or put them in a zip file"}, 400)
    if isinstance(error, WorkerUnavailable):
        return Response({"detail": str(error)}, 503)
    if isinstance(error, SpecError):
        problems = {field: [message] for field, message in error.problems.items()}
        error = exceptions.ValidationError(problems if "grid" in problems else {"spec": problems})
    elif isinstance(error, InputError):
        error = exceptions.ParseError(str(error))
    return views.exception_handler(error, context)
