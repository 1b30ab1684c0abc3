"""A real server with two workers, on each database, and one run to do harm to."""

import hashlib
import os
import socket
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.server import Server, wait_for

LEASE = 4
STEPS = 120
SPEC = {
    "max_steps": STEPS,
    "checkpoint_seconds": 0.2,
    "decode": "greedy",
    "max_length": 12,
    "guard": {"enabled": False, "every": STEPS},
}


class Site(Server):
    postgres = None

    def begin(self):
        """A run that has a checkpoint, and steps after it that a resume will make again."""
        while len(self.idle_workers()) < 2:
            self.add_worker()
        pk = self.launch(**SPEC)
        wait_for(lambda: self.events(pk, type="checkpoint"))
        return pk

    def idle_workers(self):
        alive = {worker.pid for worker in self.workers if worker.poll() is None}
        return [one for one in self.run_workers() if one["pid"] in alive]

    def worker_of(self, pk):
        [pid] = (worker["pid"] for worker in self.run_workers() if worker["run"] == pk)
        return psutil.Process(pid)

    def trainers(self, pk):
        """Found among all processes, since an orphan has left our tree."""
        folder = f"{self.home}/runs/{pk}/"
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if any(part.startswith(folder) for part in process.info["cmdline"] or ())
        ]

    def attempts(self, pk):
        return len(list((self.home / "runs" / str(pk)).glob("attempt-*")))

    def answers(self):
        with suppress(httpx.TransportError):
            return self.api.get(f"{self.url}/health/").status_code == 200

    def weights(self, pk):
        [file] = (self.home / "runs" / str(pk)).glob("attempt-*/model/model.safetensors")
        return hashlib.sha256(file.read_bytes()).hexdigest()

    def check_whole(self, pk):
        """Not lost, not run twice, no point doubled, nothing left running, the same weights."""
        wait_for(self.answers)
        run = self.wait_until_ended(pk)
        assert (run["status"], run["error"]) == ("succeeded", "")
        events = self.events(pk, limit=10_000)
        assert [e["step"] for e in events if e["type"] == "step"] == list(range(1, STEPS + 1))
        assert [e["type"] for e in events].count("finished") == 1
        assert self.api.get(f"runs/{pk}/translations/").json()["count"] == 9
        assert self.trainers(pk) == []
        assert self.weights(pk) == self.unbroken

    def restart_database(self):
        """It is away for longer than a lease. SQLite has no server, so it is locked instead."""
        if self.postgres:
            self.postgres.stop()
            assert self.api.get(f"{self.url}/health/").json()["database"] is False
            time.sleep(LEASE + 1)
            self.postgres.start()
        else:
            with self.lock():
                time.sleep(LEASE + 1)

    def lock(self):
        database = sqlite3.connect(self.home / "errata.db", timeout=20)
        database.execute("BEGIN IMMEDIATE")
        return closing(database)


@pytest.fixture(scope="session")
def unbroken(server, tiny):
    tiny("t5")
    pk = server.launch(**SPEC)
    server.wait_until_ended(pk)
    return Site.weights(server, pk)


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory, model_dir, unbroken, server):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {
            "PATH": f"{Path(server.broker().exe()).parent}:{os.environ['PATH']}",
            "ERRATA_LEASE_SECONDS": str(LEASE),
            "DATABASE_URL": postgres.new_database() if postgres else "",
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], address),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], ""),
        }
        home = tmp_path_factory.mktemp("site")
        with Site(home, model_dir, options=["--no-run-workers"], **environment) as running:
            running.postgres, running.unbroken = postgres, unbroken
            yield running
        # With its models on disk, nothing has tried to reach another host.
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
