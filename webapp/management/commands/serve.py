"""The `errata serve` command, which starts and supervises all of Errata's processes."""

import logging
import os
import signal
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import redis
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError, InterfaceError, connection
from filelock import FileLock, Timeout

from jobs.models.base import LEASE_RENEWAL_SECONDS
from jobs.scheduling import broker, disk
from jobs.services.demo import queue_demo
from jobs.worker import devices, reaper
from jobs.worker.supervisor import CHECKPOINT_GRACE_SECONDS
from mtcore.core.errors import InputError
from mtcore.runtime import comet_install, processes
from webapp.accounts import find_user, migrate, sign_in_path
from webapp.management.server_url import DEFAULT_PORT, recorded_server_url

logger = logging.getLogger(__name__)

_REAP_SECONDS = min(LEASE_RENEWAL_SECONDS, 3)


class _Child(NamedTuple):
    process: subprocess.Popen[bytes]
    start: Callable[[], subprocess.Popen[bytes]]  # starts the process again if it ends


class _WorkerConfig(NamedTuple):
    queue: str
    environment: dict[str, str]


class Command(BaseCommand):
    help = "Start the dashboard, the API, a broker and workers."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=DEFAULT_PORT)
        parser.add_argument(
            "--host", default="127.0.0.1", help="Default: accept connections from this machine only"
        )
        parser.add_argument("--demo", action="store_true", help="queue two runs on demo data")
        parser.add_argument(
            "--gpus-per-worker",
            type=int,
            default=1,
            metavar="N",
            help="the number of GPUs that one run can use",
        )
        parser.add_argument(
            "--no-run-workers",
            action="store_true",
            help="start no workers for runs; use `errata worker` to start them",
        )

    def handle(self, *args: object, host: str, port: int, demo: bool, **options: Any) -> None:
        self._stop = threading.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, lambda *_: self._stop.set())
        self._children: dict[str, _Child] = {}
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(settings.ERRATA_HOME / "serve.lock", timeout=0))
            except Timeout:
                raise CommandError(f"Errata is already serving {settings.ERRATA_HOME}") from None
            listener = stack.enter_context(_listen(host, port))
            stack.callback(self._stop_children)
            disk.update_reserve()
            migrate()
            try:
                comet_install.install(self._print)
            except InputError as error:
                self._print(f"Runs that need COMET will fail: {error}")
            admin = find_user()
            if redis_socket := settings.REDIS_SOCKET:
                self._start("broker", lambda: broker.start(redis_socket, self._print))
            self._wait_until(
                broker.is_reachable,
                "Redis does not answer; see REDIS_URL, or broker.log in ERRATA_HOME",
            )

            descriptor = listener.fileno()
            web_command = processes.python_command("webapp.server", descriptor)
            self._start("web server", lambda: processes.spawn(web_command, pass_fds=[descriptor]))
            self._start_workers(
                [] if options["no_run_workers"] else _run_worker_configs(options["gpus_per_worker"])
            )
            if demo:
                try:
                    queue_demo(admin)
                except InputError as error:
                    self._print(f"The demo runs were not queued: {error}")

            url = _server_url(host, listener.getsockname()[1])
            stack.enter_context(recorded_server_url(url))
            self._wait_until(lambda: _is_serving(url), "the web server did not start")
            self._print(f"Errata keeps its data in {settings.ERRATA_HOME}. Ctrl-C stops it.")
            self._print(f"Sign in as {admin.username}: {url}{sign_in_path(admin)}")
            self._supervise()
            self._print("Stopping.")

    def _print(self, message: str) -> None:
        with suppress(OSError):  # the output may go to a file on a full disk
            self.stdout.write(message)
            self.stdout.flush()

    def _start(self, name: str, start: Callable[[], subprocess.Popen[bytes]]) -> None:
        self._children[name] = _Child(start(), start)

    def _start_workers(self, run_workers: list[_WorkerConfig]) -> None:
        # Exports and interactive translation must leave most cores to training.
        few_threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // 4, 1))}
        other_workers = [_WorkerConfig(queue, few_threads) for queue in ("data", "live")]
        for number, (queue, environment) in enumerate([*run_workers, *other_workers], 1):
            command = processes.python_command("webapp.cli", "worker", "--queue", queue)
            start = partial(processes.spawn, command, env=os.environ | environment)
            self._start(f"{queue} worker ({number})", start)

    def _wait_until(self, is_ready: Callable[[], bool], error_message: str) -> None:
        deadline = time.monotonic() + 60
        while not is_ready() and not self._stop.wait(0.05):
            if time.monotonic() > deadline or any(
                child.process.poll() is not None for child in self._children.values()
            ):
                raise CommandError(error_message)

    def _supervise(self) -> None:
        # Workers cannot renew leases while the database is down, so give them time afterwards.
        grace_seconds = 3 * LEASE_RENEWAL_SECONDS + 2
        reap_from = time.monotonic() + grace_seconds
        while True:
            disk.update_reserve()
            try:
                connection.cursor().execute("SELECT 1")
                if time.monotonic() >= reap_from:
                    reaper.requeue_lost_jobs()
                    reaper.delete_leftovers()
                reaper.resend_queued_jobs()
            except (redis.RedisError, DatabaseError, InterfaceError) as error:
                logger.warning("The queue cannot be checked: %s", error)
                connection.close()
                if not isinstance(error, redis.RedisError):
                    reap_from = time.monotonic() + _REAP_SECONDS + grace_seconds
            if self._stop.wait(_REAP_SECONDS):
                return
            for name, (child, start) in self._children.items():
                if child.poll() is not None:
                    self._print(
                        f"The {name} ended with status {child.returncode}; starting it again."
                    )
                    self._start(name, start)

    def _stop_children(self) -> None:
        """Stop the broker last, because the workers need it while they shut down."""
        children = [child.process for child in self._children.values()]
        broker_clients = children[1:] if settings.REDIS_SOCKET else children
        for child in broker_clients:
            child.terminate()
        for child in reversed(children):
            is_broker = child not in broker_clients
            processes.stop(child, CHECKPOINT_GRACE_SECONDS + 15, send_sigterm=is_broker)


def _run_worker_configs(gpus_per_worker: int) -> list[_WorkerConfig]:
    """The workers that execute runs: one for each group of GPUs, and one for the CPU."""
    gpus = [gpu["id"] for gpu in devices.visible_gpus()]
    group_size = max(gpus_per_worker, 1)
    gpu_workers = [
        _WorkerConfig("runs", {"CUDA_VISIBLE_DEVICES": ",".join(gpus[start : start + group_size])})
        for start in range(0, len(gpus), group_size)
    ]
    return [*gpu_workers, _WorkerConfig("cpu" if gpus else "runs", {})]


def _server_url(host: str, port: int) -> str:
    if host in ("0.0.0.0", "::"):
        return f"http://127.0.0.1:{port}"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise CommandError(
            f"cannot listen on {host}:{port} ({error}); choose another with --port"
        ) from error


def _is_serving(url: str) -> bool:
    opener_without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener_without_proxy.open(f"{url}/health/", timeout=5):
            return True
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError)
