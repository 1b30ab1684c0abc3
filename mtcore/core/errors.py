"""Faults that are shown as a message, with no traceback."""

from collections.abc import Mapping
from typing import Any

DISK_FULL = "the disk is full; make room, and resume the run"


class InputError(Exception):
    """Bad data, a bad model or a bad option. The message names the cause."""


class SpecError(InputError):
    """What is wrong with a spec, by option: `{"reward.metric": "..."}`."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in problems.items()))
        self.problems = problems


class NotANumberError(ArithmeticError):
    """The model's output or its loss is no longer finite."""


class StopTraining(Exception):
    """Ends training early, for the reason in its message. The run still succeeds."""


def message_of(problem: Mapping[str, Any]) -> str:
    """One of a pydantic error's problems, without what pydantic puts before our own words."""
    return str(problem["msg"]).removeprefix("Value error, ")
