"""Carries out each submitted form once, whether it is double-clicked, reloaded or sent again.

Django gives every rendered page a different CSRF token. So that token and the form's values
identify one submission, and a form needs no field of its own for this.
"""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

from django.contrib import messages
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, URLResolver, reverse
from django.utils.crypto import salted_hmac

from jobs.models import Submission

View = Callable[..., HttpResponseBase]
ViewT = TypeVar("ViewT", bound=View)

_MAX_WAIT_SECONDS = 60


def guard_pages(patterns: list[URLPattern | URLResolver]) -> None:
    """Apply `submit_once` to every page.

    This is not a middleware, because a second click closes the first connection. Django then
    cancels the first request's middleware, while its view runs to the end.
    """
    for pattern in patterns:
        if isinstance(pattern, URLPattern) and not hasattr(pattern.callback, "is_idempotent"):
            pattern.callback = submit_once(pattern.callback)


def idempotent(view: ViewT) -> ViewT:
    """Mark a view that only sets a value, so that a user can return to an earlier value."""
    view.is_idempotent = True  # type: ignore[attr-defined]
    return view


def as_created(page: HttpResponse, url_name: str) -> HttpResponse:
    """For a page that shows a new secret, and so cannot redirect. A reload goes to `url_name`."""
    page.status_code, page["Location"] = 201, reverse(url_name)
    return page


def submit_once(view: View) -> View:
    """Send a repeated submission to the result of the first.

    A submission has been carried out if its response has a `Location` and no error message. That
    is a redirect, or a page from `as_created`. Any other submission can be sent again.
    """

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        is_page_form = "csrfmiddlewaretoken" in request.POST and "HX-Request" not in request.headers
        if not (is_page_form and request.user.is_authenticated):
            return view(request, *args, **kwargs)
        key = _submission_key(request)
        # If the disk is full, nothing can be created, but deleting must still work.
        with suppress(OperationalError):
            if earlier := _claim(key):
                return _answer_repeat(request, earlier)
        result_url = ""
        try:
            response = view(request, *args, **kwargs)
            if "Location" in response and not _has_error_message(request):
                result_url = response["Location"]
            return response
        finally:
            _record_result(key, result_url)

    return guarded


def _submission_key(request: HttpRequest) -> str:
    files = []
    for field, uploads in request.FILES.lists():
        for upload in uploads:
            digest = hashlib.sha256()
            for chunk in upload.chunks():
                digest.update(chunk)
            upload.seek(0)
            files.append((field, upload.name, digest.hexdigest()))
    parts = [request.user.pk, request.get_full_path(), list(request.POST.lists()), files]
    # The hash is keyed, because a value may be a password.
    return salted_hmac(__name__, json.dumps(parts), algorithm="sha256").hexdigest()


def _claim(key: str) -> Submission | None:
    """Return None if this request is to do the work. Otherwise wait for the request that does."""
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while True:
        submission, is_new = Submission.objects.get_or_create(key=key)
        if is_new:
            return None
        if submission.result_url or time.monotonic() > deadline:
            return submission
        time.sleep(0.1)


def _answer_repeat(request: HttpRequest, earlier: Submission) -> HttpResponseBase:
    if earlier.result_url:
        messages.info(request, "This form had already been sent, so nothing was done twice.")
        return redirect(earlier.result_url)
    messages.warning(
        request,
        "This form had already been sent, and the server has not finished with it. "
        "Look for its result before you fill it in again.",
    )
    return redirect("runs")


def _has_error_message(request: HttpRequest) -> bool:
    storage: Any = messages.get_messages(request)
    has_error = any(message.level == messages.ERROR for message in storage)
    storage.used = False  # reading the messages would otherwise remove them
    return has_error


def _record_result(key: str, result_url: str) -> None:
    submission = Submission.objects.filter(key=key)
    with suppress(OperationalError):
        if result_url:
            submission.update(result_url=result_url)
        else:
            submission.delete()
