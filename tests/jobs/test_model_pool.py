"""Which runs' models stay loaded for Try it. A small program stands in for the models."""

import json
import shutil
import sys
import time

import psutil
import pytest

from jobs.models import Run
from jobs.worker import model_pool
from jobs.worker.model_pool import ModelPool
from mtcore.runtime import processes
from tests.support.server import wait_for

PROCESS_BYTES = 100e6
# It sleeps for as long as the request says, and replies with the request and its process id.
ANSWER = f"""
import json, os, sys, time
weights = b"w" * {PROCESS_BYTES:.0f}
for line in sys.stdin:
    time.sleep(float(line))
    message = json.dumps([os.getpid(), float(line)])
    print(json.dumps(dict(type="failed", message=message)), flush=True)
"""


@pytest.fixture
def make_pool(monkeypatch, settings, tmp_path):
    settings.ERRATA_HOME = tmp_path
    monkeypatch.setattr(processes, "python_command", lambda *_: [sys.executable, "-Sc", ANSWER])
    monkeypatch.setattr(model_pool, "_RUNTIME_BYTES", PROCESS_BYTES)
    pools = []
    yield lambda runs: pools.append(ModelPool(runs * PROCESS_BYTES)) or pools[-1]
    monkeypatch.setattr(model_pool, "_IDLE_SECONDS", 0)
    for pool in pools:
        pool.clean()


def ask(pool, run_id, seconds=0, is_wanted=lambda: True):
    """The id of the process that replied, or None."""
    run = Run(pk=run_id, pins={})
    run.folder.model.mkdir(parents=True, exist_ok=True)
    if not (reply := pool.translate(run, str(seconds), is_wanted)):
        return None
    pid, answered = json.loads(reply.message)
    assert answered == seconds
    return pid


def wanted_for(seconds):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline


def test_two_runs_stay_loaded_and_a_third_replaces_the_one_that_was_used_least_recently(make_pool):
    pool = make_pool(runs=2.8)
    first, second = ask(pool, 1), ask(pool, 2)
    assert [ask(pool, run) for run in (1, 2, 1)] == [first, second, first]
    ask(pool, 3)
    assert not psutil.pid_exists(second)
    assert ask(pool, 1) == first


def test_a_run_that_exceeds_the_budget_stays_loaded_alone(make_pool):
    pool = make_pool(runs=0.5)
    first = ask(pool, 1)
    assert ask(pool, 1) == first
    ask(pool, 2)
    assert not psutil.pid_exists(first)


def test_an_abandoned_request_loads_nothing(make_pool):
    pool = make_pool(runs=0.5)
    first = ask(pool, 1)
    assert ask(pool, 2, is_wanted=lambda: False) is None
    assert ask(pool, 1) == first


def test_the_reply_to_an_abandoned_request_is_not_given_to_the_next(make_pool):
    pool = make_pool(runs=3)
    assert ask(pool, 1, 0.4, wanted_for(0.1)) is None
    assert ask(pool, 1)


def test_long_abandoned_work_is_stopped_and_delays_no_other_run(make_pool):
    pool = make_pool(runs=3)
    first, second = ask(pool, 1), ask(pool, 2)
    assert ask(pool, 1, 600, wanted_for(0.2)) is None
    assert ask(pool, 2) == second
    wait_for(lambda: pool.clean() or not psutil.pid_exists(first), 30)
    assert ask(pool, 1)


def test_the_process_of_a_deleted_run_is_stopped(make_pool):
    pool = make_pool(runs=3)
    pid = ask(pool, 1)
    shutil.rmtree(Run(pk=1).root)
    pool.clean()
    assert not psutil.pid_exists(pid)
