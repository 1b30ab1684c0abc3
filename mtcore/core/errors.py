"""Exceptions that are shown to the user as a message, with no traceback."""

import errno
import os
import re
from collections.abc import Iterator

DISK_FULL = "the disk is full; free some space, and then resume the run"
# Libraries wrap the system's error in their own types, but keep its text. The last one is SQLite's.
_DISK_FULL_TEXTS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "or disk is full")


class InputError(Exception):
    """The data, the model or an option is invalid. The message gives the cause."""


class SpecError(InputError):
    """A spec is invalid. `problems` has a message for each option: `{"beta": "..."}`."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(map(describe_problem, problems, problems.values())))
        self.problems = problems


class NotANumberError(ArithmeticError):
    """The model's output or its loss is no longer finite."""


class StopTraining(Exception):
    """Stops training early. The message gives the reason. The run still succeeds."""


def describe_problem(path: str, message: str, shown_at: str = "") -> str:
    """A message of a SpecError, after the option that it is about.

    `shown_at` is the form field beside which the message appears, whose name is then left out. A
    position at the end of the path, as in `test.0`, is left out too: the message names the item.
    """
    is_system = path.startswith("systems.")  # a system's name may look like a position
    if shown_at:
        path = path.removeprefix(shown_at).removeprefix(".")
    if not is_system:
        path = describe_path(re.sub(r"(^|\.)\d+$", "", path))
    return f"{path}: {message}" if path else message


def describe_path(path: str) -> str:
    """`spans.0.severity` becomes `spans, item 1, severity`."""
    return re.sub(
        r"(?:^|\.)([0-9]{1,9})(?:\.|$)", lambda match: f", item {int(match[1]) + 1}, ", path
    ).strip(", ")


def error_chain(error: BaseException) -> Iterator[BaseException]:
    """The error, then the error that caused it, and so on."""
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = cause.__cause__ or cause.__context__


def is_disk_full(error: BaseException) -> bool:
    """Errors about invalid values do not count, because they may quote any text."""
    causes = error_chain(error)
    messages = [str(cause) for cause in causes if not isinstance(cause, InputError | ValueError)]
    return any(text in message for message in messages for text in _DISK_FULL_TEXTS)
