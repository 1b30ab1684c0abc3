import math
import sys

import pytest

from mtcore.reporting.child_process import ChildProcess
from mtcore.reporting.events import Check, Failed, Note
from mtcore.runtime import processes

NOTE = Note(level="info", message="Hello.")


@pytest.fixture
def start(monkeypatch):
    """Starts a short script in place of `python -m mtcore`."""
    monkeypatch.setattr(processes, "python_command", lambda _, code: [sys.executable, "-uc", code])
    children = []

    def start(code, **options):
        children.append(ChildProcess([code], **options))
        return children[-1]

    yield start
    for child in children:
        child.stop(grace_seconds=0)


def emit(event):
    return f"print({event.model_dump_json()!r})\n"


def test_heartbeats_and_an_incomplete_last_line_are_not_events(start):
    child = start(f"print()\n{emit(NOTE)}print('{{', end='')")
    assert child.read_events(seconds=30) == [NOTE]
    assert not child.has_more_events


def test_a_number_that_is_not_finite_is_read_as_nan(start):
    check = Check(step=1, metric=None, values={"score": math.inf}, faults=[], kept=False)
    [event] = start(emit(check)).events()
    assert math.isnan(event.values["score"])


@pytest.mark.parametrize(
    ("code", "explanation"),
    [
        (emit(Failed(message="cause")) + emit(Failed(message="effect")) + emit(NOTE), "cause"),
        ("raise SystemExit(3)", "ended with status 3"),
        ("import os; os.kill(os.getpid(), 9)", "lack of memory"),
        ("import os; os.kill(os.getpid(), 15)", "ended by SIGTERM"),
    ],
)
def test_a_failure_is_explained(start, code, explanation):
    child = start(code)
    list(child.events())
    assert explanation in child.explain_failure()


def test_a_crash_is_not_explained_by_the_failure_of_an_earlier_request(start):
    code = f"input()\n{emit(Failed(message='too long'))}input()\nraise SystemExit(3)"
    child = start(code, has_input=True)
    child.send("first")
    assert next(child.events()) == Failed(message="too long")
    child.send("second")
    assert list(child.events()) == []
    child.send("third")
    assert "status 3" in child.explain_failure()
