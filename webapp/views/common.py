from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from mtcore.core.errors import InputError


def page_of(request: HttpRequest, rows: Any, size: int = 50) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def number_in(request: HttpRequest, parameter: str) -> int | None:
    text = request.GET.get(parameter, "")
    return int(text) if text.isdecimal() and len(text) < 19 else None


def as_owner(
    request: HttpRequest, thing: Any, act: Callable[[Any], Any], then: Any
) -> HttpResponse:
    """Change something of the user's own, and go on to `then`; or go back to it and say why not."""
    if not thing.may_change(request.user):
        raise PermissionDenied
    try:
        act(thing)
    except InputError as error:
        messages.error(request, str(error))
        return redirect(thing)
    return redirect(then)
