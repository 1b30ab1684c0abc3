"""A real `errata serve` process, controlled through its commands and its API."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx
import psutil

from tests.support.texts import TEST, TRAIN, tsv

FINAL_STATUSES = ("succeeded", "failed", "cancelled")


def wait_for(condition, seconds=120):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.1)
    return value


class Server:
    def __init__(self, home, model_dir, errata=None, options=(), **environment):
        self.home = home
        self.workers = []
        self._options = options
        self._errata = errata or [Path(sys.executable).with_name("errata")]
        self.environment = os.environ | {
            "ERRATA_HOME": str(home),
            "ERRATA_MODEL_DIRS": str(model_dir),
            **environment,
        }
        self.port = 0

    def __enter__(self):
        self.start()
        self.token = self.command("token").splitlines()[-1]
        headers = {"Authorization": f"Token {self.token}"}
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1/", headers=headers, timeout=60, trust_env=False
        )
        return self

    def __exit__(self, *_):
        self.api.close()
        for worker in self.workers:
            worker.terminate()
        for worker in self.workers:
            worker.wait(60)
        self.stop()

    def start(self):
        log = self.home / "serve.log"
        with log.open("w") as output:
            command = [*self._errata, "serve", "--port", str(self.port), *self._options]
            self.process = subprocess.Popen(
                command, env=self.environment, cwd=self.home, stdout=output, stderr=output
            )

        def find_sign_in_link():
            assert self.process.poll() is None, log.read_text()
            return re.search(r"(http://127\.0\.0\.1:(\d+))/sign-in/\S+", log.read_text())

        self.link, self.url, self.port = wait_for(find_sign_in_link, 300).group(0, 1, 2)

    def add_worker(self):
        """Start a separate `errata worker`, as another host would."""
        with (self.home / "workers.log").open("a") as log:
            worker = subprocess.Popen(
                [*self._errata, "worker"], env=self.environment, stdout=log, stderr=log
            )
        self.workers.append(worker)
        wait_for(lambda: worker.pid in [listed["pid"] for listed in self.run_workers()])
        return worker

    def broker(self):
        [broker] = (child for child in self.children() if child.name().endswith("-server"))
        return broker

    def broker_socket(self):
        return next(
            socket.laddr for socket in self.broker().net_connections("unix") if socket.laddr
        )

    def run_workers(self):
        """The live workers of the queue `runs`."""
        workers = self.api.get("workers/").json()["results"]
        return [worker for worker in workers if worker["queue"] == "runs"]

    def lock_sqlite(self):
        database = sqlite3.connect(self.home / "errata.db", timeout=20)
        database.execute("BEGIN IMMEDIATE")
        return closing(database)

    def stop(self):
        """Send Ctrl-C to the server. Returns its child processes that are still running."""
        children = self.children() if self.process.poll() is None else []
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)
        return psutil.wait_procs(children, 3)[1]

    def children(self, command_contains=""):
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        return [
            child
            for child in descendants
            if command_contains in " ".join(child.as_dict(["cmdline"])["cmdline"] or ())
        ]

    def command(self, *arguments):
        return subprocess.check_output(
            [*self._errata, *arguments], env=self.environment, cwd=self.home, text=True
        )

    def upload(self, pairs, name="pairs"):
        fields = {"name": name, "source_lang": "en", "target_lang": "de"}
        response = self.api.post(
            "datasets/", data=fields, files={"file": ("pairs.tsv", tsv(pairs).encode())}
        )
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def launch(self, queue="auto", **options):
        spec = {
            "method": "sft",
            "model": "t5",
            "source_lang": "en",
            "target_lang": "de",
            "max_steps": 4,
        }
        spec |= {"train": self.upload(TRAIN), "test": [self.upload(TEST)]} | options
        response = self.api.post("runs/", json={"name": "A run", "queue": queue, "spec": spec})
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def run(self, run_id):
        return self.api.get(f"runs/{run_id}/").json()

    def wait_until_ended(self, run_id):
        return wait_for(lambda: (run := self.run(run_id))["status"] in FINAL_STATUSES and run)

    def events(self, run_id, **query):
        return self.api.get(f"runs/{run_id}/events/", params=query).json()["results"]
