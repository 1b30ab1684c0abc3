"""Checks what each request sends before any view reads it, for the pages and the API alike."""

from collections.abc import Mapping
from typing import IO, Any

from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict
from rest_framework import parsers

from mtcore.core.errors import InputError
from mtcore.core.user_input import TOO_DEEP, FieldPath, find_problems
from mtcore.data.import_options import validate_encoding


class InvalidRequestError(InputError):
    def __init__(self, problems: dict[FieldPath, str]) -> None:
        super().__init__(
            "; ".join(
                f"{'.'.join(path)}: {message}" if path else message
                for path, message in problems.items()
            )
        )
        self.problems = problems


def check_head(request: HttpRequest) -> None:
    """Check everything but the body."""
    if charset := request.encoding:
        try:
            validate_encoding(charset)
        except ValueError as error:
            request.encoding = "utf-8"  # so that the refusal can be rendered
            raise InvalidRequestError({("Content-Type",): str(error)}) from error
    if not request.headers.get("Authorization", "").isascii():
        raise InvalidRequestError({("Authorization",): "a token has only ASCII characters"})
    check_data({"address": request.path})
    check_data(request.GET)


def check_data(data: object) -> None:
    """Check JSON data, a query string, a form's fields, or the names of a form's files."""
    if isinstance(data, MultiValueDict):
        data = {name: "\n".join(map(str, values)) for name, values in data.lists()}
    if problems := find_problems(data):
        raise InvalidRequestError(problems)


class _CheckedParser(parsers.BaseParser):
    """The API reads a body only after authentication, so its parsers make the check."""

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        try:
            parsed = super().parse(stream, media_type, parser_context)
        except RecursionError:
            raise InvalidRequestError({(): TOO_DEEP}) from None
        if isinstance(parsed, parsers.DataAndFiles):
            check_data(parsed.data)
            check_data(parsed.files)
        else:
            check_data(parsed)
        return parsed


class JSONParser(_CheckedParser, parsers.JSONParser):
    pass


class FormParser(_CheckedParser, parsers.FormParser):
    pass


class MultiPartParser(_CheckedParser, parsers.MultiPartParser):
    pass
