"""Helpers that several views share."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.models.base import OwnedModel
from mtcore.core.errors import InputError
from webapp.accounts import signed_in_user

OwnedT = TypeVar("OwnedT", bound=OwnedModel)


def paginate(request: HttpRequest, rows: Any, page_size: int = 50) -> Page[Any]:
    return Paginator(rows, page_size).get_page(request.GET.get("page"))


def int_parameter(request: HttpRequest, parameter: str) -> int | None:
    return next(reversed(int_parameters(request, parameter)), None)


def int_parameters(request: HttpRequest, parameter: str) -> list[int]:
    texts = request.GET.getlist(parameter)
    return [int(text) for text in texts if text.isdecimal() and len(text) < 19]


def apply_as_owner(
    request: HttpRequest, row: OwnedT, action: Callable[[OwnedT], object], success_url: str
) -> HttpResponse:
    """Apply `action` to a row that the user may edit. On an InputError, go to the row's page."""
    if not row.is_editable_by(signed_in_user(request)):
        raise PermissionDenied
    try:
        action(row)
    except InputError as error:
        messages.error(request, str(error))
        return redirect(row.get_absolute_url())
    return redirect(success_url)
