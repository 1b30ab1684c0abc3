"""Measures a real server with many viewers, and with a long queue: `make bench-service`.

python -m tests.benchmarks.service [viewers] [queue]
"""

import asyncio
import json
import sqlite3
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from websockets.asyncio.client import connect

from tests.support.server import FINAL_STATUSES, Server, wait_for
from tests.support.texts import TEST

VIEWERS = 200
STEPS = 100
RUNS = 1000


def measure_viewers(server):
    """An event's delay starts when it appears in the database, which is polled every 5 ms."""
    pk = server.launch(model="google-t5/t5-small", max_steps=STEPS, guard={"enabled": False})
    stored_times = {}  # by sequence number
    done = threading.Event()

    def watch_database():
        with closing(sqlite3.connect(server.home / "errata.db")) as database:
            while not done.wait(0.005):
                [last_seq] = database.execute(
                    "SELECT last_seq FROM jobs_run WHERE id = ?", [pk]
                ).fetchone()
                stored_times.update(
                    dict.fromkeys(range(len(stored_times) + 1, last_seq + 1), time.monotonic())
                )

    async def view(join_times):
        url = f"ws://127.0.0.1:{server.port}/ws/runs/{pk}/"
        arrivals = []
        headers = {"Authorization": f"Token {server.token}"}
        async with connect(url, additional_headers=headers, proxy=None, open_timeout=60) as socket:
            join_times.append(time.monotonic())
            async for message in socket:
                event = json.loads(message)
                arrivals.append((event["seq"], time.monotonic()))
                if event.get("status") in FINAL_STATUSES:
                    break
        return arrivals

    async def view_all(join_times):
        return await asyncio.gather(*(view(join_times) for _ in range(VIEWERS)))

    threading.Thread(target=watch_database, daemon=True).start()
    join_times = []
    arrivals_by_viewer = asyncio.run(view_all(join_times))
    done.set()
    logged = [event["seq"] for event in server.events(pk, limit=10_000)]
    complete_viewers = sum(
        [seq for seq, _ in arrivals] == logged for arrivals in arrivals_by_viewer
    )
    # An event that was logged before every viewer had joined does not count as live.
    delays = [
        arrival_time - stored_times[seq]
        for arrivals in arrivals_by_viewer
        for seq, arrival_time in arrivals
        if stored_times[seq] > max(join_times)
    ]
    print(f"{complete_viewers} of {VIEWERS} viewers got all {len(logged)} events, in order.")
    median, p99, worst = 1000 * np.percentile(delays, [50, 99, 100])
    print(f"Of {len(delays):,} live: p50 {median:.0f}, p99 {p99:.0f}, worst {worst:.0f} ms.")


def measure_queue(server):
    test = server.upload(TEST)
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "metrics": ["chrf"]}
    spec |= {"test": [test], "systems": {"Copy": server.upload(TEST)}}
    started = time.monotonic()
    ids = [server.api.post("runs/", json={"spec": spec}).json()["id"] for _ in range(RUNS)]
    queued = time.monotonic()
    assert server.run(ids[-1])["place"] == RUNS
    for _ in range(2):
        server.add_worker()

    def count(status):
        return server.api.get("runs/", params={"status": status, "limit": 1}).json()["count"]

    wait_for(lambda: time.sleep(2) or not (count("queued") + count("running")), 3600)
    with closing(sqlite3.connect(server.home / "errata.db")) as database:
        outcomes_query = (
            "SELECT status, attempt, count(*) FROM jobs_run WHERE id >= ? GROUP BY 1, 2, worker_id"
        )
        print(
            "Status, attempts and runs, by worker:",
            database.execute(outcomes_query, ids[:1]).fetchall(),
        )
    single_attempt_runs = sum(
        len(list((server.home / "runs" / str(pk)).iterdir())) == 1 for pk in ids
    )
    print(
        f"{single_attempt_runs} of {RUNS} ran once. Queued in {queued - started:.0f} s, "
        f"and done {time.monotonic() - queued:.0f} s later."
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["viewers", "queue"]:
        with TemporaryDirectory() as folder:
            options = ["--no-run-workers"] if name == "queue" else []
            with Server(Path(folder), Path(folder), options=options) as running:
                {"viewers": measure_viewers, "queue": measure_queue}[name](running)
