"""Many viewers, and a long queue, on a real server: `make bench-service`.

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


def viewers(server):
    """An event's delay counts from when it is first in the database, polled every 5 ms."""
    pk = server.launch(model="google-t5/t5-small", max_steps=STEPS, guard={"enabled": False})
    stored, done = {}, threading.Event()

    def watch_database():
        with closing(sqlite3.connect(server.home / "errata.db")) as database:
            while not done.wait(0.005):
                [last] = database.execute(
                    "SELECT last_seq FROM jobs_run WHERE id = ?", [pk]
                ).fetchone()
                stored.update(dict.fromkeys(range(len(stored) + 1, last + 1), time.monotonic()))

    async def view(joined):
        url, arrivals = f"ws://127.0.0.1:{server.port}/ws/runs/{pk}/", []
        headers = {"Authorization": f"Token {server.token}"}
        async with connect(url, additional_headers=headers, proxy=None, open_timeout=60) as socket:
            joined.append(time.monotonic())
            async for event in socket:
                event = json.loads(event)
                arrivals.append((event["seq"], time.monotonic()))
                if event.get("status") in FINAL_STATUSES:
                    break
        return arrivals

    async def view_all(joined):
        return await asyncio.gather(*(view(joined) for _ in range(VIEWERS)))

    threading.Thread(target=watch_database, daemon=True).start()
    joined = []
    seen = asyncio.run(view_all(joined))
    done.set()
    logged = [event["seq"] for event in server.events(pk, limit=10_000)]
    whole = sum([seq for seq, _ in arrivals] == logged for arrivals in seen)
    # What was logged before all had joined is history, and not live.
    delays = [at - stored[seq] for one in seen for seq, at in one if stored[seq] > max(joined)]
    print(f"{whole} of {VIEWERS} viewers got all {len(logged)} events, in order.")
    median, slow, worst = 1000 * np.percentile(delays, [50, 99, 100])
    print(f"Of {len(delays):,} live: p50 {median:.0f}, p99 {slow:.0f}, worst {worst:.0f} ms.")


def queue(server):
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
        outcomes = (
            "SELECT status, attempt, count(*) FROM jobs_run WHERE id >= ? GROUP BY 1, 2, worker_id"
        )
        print(
            "Status, attempts and runs, by worker:", database.execute(outcomes, ids[:1]).fetchall()
        )
    once = sum(len(list((server.home / "runs" / str(pk)).iterdir())) == 1 for pk in ids)
    print(
        f"{once} of {RUNS} ran once. Queued in {queued - started:.0f} s, "
        f"and done {time.monotonic() - queued:.0f} s later."
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["viewers", "queue"]:
        with TemporaryDirectory() as folder:
            options = ["--no-run-workers"] * (name == "queue")
            with Server(Path(folder), Path(folder), options=options) as running:
                {"viewers": viewers, "queue": queue}[name](running)
