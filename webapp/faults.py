"""The answers to faults that any request can meet: invalid text, a delete, and a full disk."""

from http import HTTPStatus
from typing import Any, NamedTuple

from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from jobs.scheduling import disk
from jobs.services.deleted_files import as_deleted_error
from mtcore.core.errors import is_disk_full
from mtcore.core.user_input import FieldPath
from webapp.request_checks import InvalidRequestError, check_data, check_head


class Fault(NamedTuple):
    status: HTTPStatus
    title: str
    message: str
    problems: dict[FieldPath, str] | None = None

    def as_json(self) -> dict[str, Any]:
        """The API's usual form: `{"name": [message]}`, or `{"spec": {"lora.rank": [message]}}`."""
        if not self.problems or () in self.problems:
            return {"detail": self.message}
        body: dict[str, Any] = {}
        for (field, *inner_path), message in self.problems.items():
            if inner_path:
                body.setdefault(field, {})[".".join(inner_path)] = [message]
            else:
                body[field] = [message]
        return body


def recognise_fault(error: Exception) -> Fault | None:
    if isinstance(error, InvalidRequestError):
        return Fault(HTTPStatus.BAD_REQUEST, "Invalid text", str(error), error.problems)
    if isinstance(error, ObjectDoesNotExist):  # the view had found the row, and read it again
        return Fault(HTTPStatus.NOT_FOUND, "Not found", "this has just been deleted")
    if deleted := as_deleted_error(error):
        return Fault(HTTPStatus.CONFLICT, "Deleted", str(deleted))
    if is_disk_full(error):
        disk.release_reserve()
        message = "the server's disk is full; delete a run or a dataset, and then try again"
        return Fault(HTTPStatus.INSUFFICIENT_STORAGE, "The disk is full", message)
    return None


class FaultMiddleware(MiddlewareMixin):
    """Checks each request, and answers the faults that its view did not."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        disk.release_reserve_if_full()
        try:
            check_head(request)
            # The CSRF check reads a page's form next, for any visitor, so this adds no work.
            if not _is_for_api(request):
                check_data(request.POST)
                check_data(request.FILES)
        except (InvalidRequestError, OSError) as error:
            if response := self.process_exception(request, error):
                return response
            raise
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not (fault := recognise_fault(error)):
            return None
        if _is_for_api(request):
            return JsonResponse(fault.as_json(), status=fault.status)
        return render(request, "fault.html", {"fault": fault}, status=fault.status)


def _is_for_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")
