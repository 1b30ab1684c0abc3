"""The queue places, durations and sweep scores that pages show, in a real browser."""

import re
from contextlib import ExitStack, contextmanager

import psutil
from playwright.sync_api import expect

from mtcore.run.checkpoints import _MANIFEST_FILE
from tests.support.texts import TEST

# An attempt that ran for 5 minutes, 3 days ago. Django stores a duration in microseconds.
STORE_OLD_ATTEMPT_SQL = """UPDATE jobs_run
  SET attempt = 1, checkpoint = ?, past_duration = 300000000,
  started = datetime('now', '-3 days'), finished = datetime('now', '-3 days', '+5 minutes')
  WHERE id = ?"""


def store_old_attempt(server, pk):
    """Cancel a queued run, and give it the checkpoint and the times of an earlier attempt."""
    server.api.post(f"runs/{pk}/cancel/")
    checkpoint = "attempt-1/checkpoint-000000001"
    folder = server.home / "runs" / str(pk) / checkpoint
    folder.mkdir(parents=True)
    (folder / _MANIFEST_FILE).touch()
    with server.lock_sqlite() as database:
        database.execute(STORE_OLD_ATTEMPT_SQL, (checkpoint, pk))
        database.commit()


def move_to_cpu(page):
    page.get_by_label("Queue").select_option("cpu")
    page.get_by_role("button", name="Change").click()


@contextmanager
def frozen_workers(server):
    """The workers count as alive, but start no run."""
    with ExitStack() as stack:
        workers = [psutil.Process(worker["pid"]) for worker in server.run_workers()]
        with server.lock_sqlite():  # so that none is frozen while it holds this lock
            for worker in workers:
                worker.suspend()
                stack.callback(worker.resume)
        yield


def test_queue_places_a_resumed_runs_duration_and_a_sweep_that_lacks_a_seed(page, server):
    worse = [(source, f"Fisch {target}") for source, target in TEST]
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "metrics": ["chrf"]}
    spec |= {
        "test": [server.upload(TEST)],
        "systems": {"same": server.upload(TEST), "worse": server.upload(worse)},
    }
    grid = {"span_metric": [None], "seed": [0, 1]}
    body = {"name": "Seeds", "spec": spec, "grid": grid, "queue": "gpu"}  # no worker takes them
    sweep = server.api.post("sweeps/", json=body).json()
    pk = sweep["runs"][1]["id"]
    store_old_attempt(server, pk)
    page.goto(f"/runs/{pk}/")
    details = page.locator("h1 + .muted")
    expect(details).to_contain_text("· 5 min 0 s")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#state")).to_contain_text("Number 2 in the queue. No worker can take it")
    with frozen_workers(server):
        move_to_cpu(page)  # it is still behind the first run, which no worker can take
        expect(page.locator("#state .notice")).to_have_text("Number 1 in the queue.")
    expect(page.locator("h1")).to_have_text("Seeds: span_metric null, seed 1 Succeeded")
    expect(details).to_contain_text(re.compile(r"· [56] min \d+ s"))  # not 3 days, and not reset
    server.api.post(f"sweeps/{sweep['id']}/cancel/")
    page.goto(f"/sweeps/{sweep['id']}/")
    expect(page.locator(".figures tbody tr")).to_have_text(
        [re.compile(r"same\s+100\.0\s+1 of 2 seeds"), re.compile(r"worse\s+9\d\.\d\s+1 of 2 seeds")]
    )
