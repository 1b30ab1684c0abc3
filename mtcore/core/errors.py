"""Exceptions that are shown to the user as a message, with no traceback."""

from collections.abc import Mapping
from typing import Any

DISK_FULL = "the disk is full; free some space, and then resume the run"


class InputError(Exception):
    """The data, the model or an option is invalid. The message gives the cause."""


class SpecError(InputError):
    """A spec is invalid. `problems` has a message for each option: `{"beta": "..."}`."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in problems.items()))
        self.problems = problems


class NotANumberError(ArithmeticError):
    """The model's output or its loss is no longer finite."""


class StopTraining(Exception):
    """Stops training early. The message gives the reason. The run still succeeds."""


def pydantic_error_message(error_details: Mapping[str, Any]) -> str:
    """The message of one item in `ValidationError.errors()`, without pydantic's prefix."""
    return str(error_details["msg"]).removeprefix("Value error, ")
