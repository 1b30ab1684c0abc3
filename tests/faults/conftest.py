"""Fixtures for fault injection: a real server with two workers, on each type of database."""

import hashlib
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.server import Server, wait_for

LEASE_SECONDS = 4
STEPS = 120
SPEC = {
    "max_steps": STEPS,
    "checkpoint_seconds": 0.2,
    "decode": "greedy",
    "max_length": 12,
    "guard": {"enabled": False, "every": STEPS},
}


class FaultServer(Server):
    postgres = None

    def launch_until_checkpoint(self):
        """Launch a run on a server with two workers, and wait until it has a checkpoint."""
        while len(self.live_workers()) < 2:
            self.add_worker()
        pk = self.launch(**SPEC)
        wait_for(lambda: self.events(pk, type="checkpoint"))
        return pk

    def live_workers(self):
        alive = {worker.pid for worker in self.workers if worker.poll() is None}
        return [worker for worker in self.run_workers() if worker["pid"] in alive]

    def worker_of(self, pk):
        [pid] = (worker["pid"] for worker in self.run_workers() if worker["run"] == pk)
        return psutil.Process(pid)

    def training_processes(self, pk):
        """Searches all processes, since an orphan is no longer a descendant of the server."""
        folder = f"{self.home}/runs/{pk}/"
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if any(part.startswith(folder) for part in process.info["cmdline"] or ())
        ]

    def attempt_count(self, pk):
        return len(list((self.home / "runs" / str(pk)).glob("attempt-*")))

    def is_healthy(self):
        with suppress(httpx.TransportError):
            return self.api.get(f"{self.url}/health/").status_code == 200

    def weights_hash(self, pk):
        [file] = (self.home / "runs" / str(pk)).glob("attempt-*/model/model.safetensors")
        return hashlib.sha256(file.read_bytes()).hexdigest()

    def assert_recovered(self, pk):
        """The run succeeds once, logs each step once, and has the expected weights."""
        wait_for(self.is_healthy)
        run = self.wait_until_ended(pk)
        assert (run["status"], run["error"]) == ("succeeded", "")
        events = self.events(pk, limit=10_000)
        steps = [event["step"] for event in events if event["type"] == "step"]
        assert steps == list(range(1, STEPS + 1))
        assert [event["type"] for event in events].count("finished") == 1
        assert self.api.get(f"runs/{pk}/translations/").json()["count"] == 9
        assert self.training_processes(pk) == []
        assert self.weights_hash(pk) == self.expected_weights_hash

    def restart_database(self):
        """Stop the database for longer than a lease. SQLite has no server, so it is locked."""
        if self.postgres:
            self.postgres.stop()
            assert self.api.get(f"{self.url}/health/").json()["database"] is False
            time.sleep(LEASE_SECONDS + 1)
            self.postgres.start()
        else:
            with self.lock_sqlite():
                time.sleep(LEASE_SECONDS + 1)


@pytest.fixture(scope="session")
def expected_weights_hash(server, tiny):
    """The hash of the weights of a run that has no fault."""
    tiny("t5")
    pk = server.launch(**SPEC)
    server.wait_until_ended(pk)
    return FaultServer.weights_hash(server, pk)


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def fault_server(request, tmp_path_factory, model_dir, expected_weights_hash, server):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {
            "PATH": f"{Path(server.broker().exe()).parent}:{os.environ['PATH']}",
            "ERRATA_LEASE_SECONDS": str(LEASE_SECONDS),
            "DATABASE_URL": postgres.new_database() if postgres else "",
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], address),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], ""),
        }
        home = tmp_path_factory.mktemp("site")
        with FaultServer(home, model_dir, options=["--no-run-workers"], **environment) as running:
            running.postgres = postgres
            running.expected_weights_hash = expected_weights_hash
            yield running
        # The models are on disk, so no process should have connected to the proxy.
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
