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
from contextlib import ExitStack
from functools import partial
from typing import Any

import redis
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError, InterfaceError, connection
from filelock import FileLock, Timeout

from jobs.models.base import LEASE_RENEWAL_SECONDS
from jobs.scheduling import broker
from jobs.services.demo import queue_demo
from jobs.worker import devices, reaper
from jobs.worker.supervisor import CHECKPOINT_GRACE_SECONDS
from mtcore.core.errors import InputError
from mtcore.runtime import comet_install, processes
from webapp.accounts import find_user, migrate, sign_in_path

logger = logging.getLogger(__name__)

_REAP_SECONDS = min(LEASE_RENEWAL_SECONDS, 3)


class Command(BaseCommand):
    help = "Start the dashboard, the API, a broker and workers."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--host", default="127.0.0.1", help="default: this machine only")
        parser.add_argument("--demo", action="store_true", help="queue two runs on demo data")
        parser.add_argument(
            "--gpus-per-worker", type=int, default=1, metavar="N", help="for runs on several GPUs"
        )
        parser.add_argument(
            "--no-run-workers", action="store_true", help="leave runs to `errata worker`"
        )

    def handle(self, *args: object, host: str, port: int, demo: bool, **options: Any) -> None:
        self._stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self._stop.set())
        self._children: dict[
            str, tuple[subprocess.Popen[bytes], Callable[[], subprocess.Popen[bytes]]]
        ] = {}
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(settings.ERRATA_HOME / "serve.lock", timeout=0))
            except Timeout:
                raise CommandError(f"Errata is already serving {settings.ERRATA_HOME}") from None
            listener = stack.enter_context(_listen(host, port))
            stack.callback(self._stop_children)
            migrate()
            try:
                comet_install.install(self._say)
            except InputError as error:
                self._say(f"Runs that need COMET will fail: {error}")
            admin = find_user()
            if private := settings.REDIS_SOCKET:
                self._start("broker", lambda: broker.start(private, self._say))
            self._await(
                broker.is_reachable,
                "Redis does not answer; see REDIS_URL, or broker.log in ERRATA_HOME",
            )

            descriptor = listener.fileno()
            web = processes.python_command("webapp.server", descriptor)
            self._start("web server", lambda: processes.spawn(web, pass_fds=[descriptor]))
            # Exports and typed text must not take all of training's cores.
            aside = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // 4, 1))}
            workers = [] if options["no_run_workers"] else _run_workers(options["gpus_per_worker"])
            for place, (queue, own) in enumerate([*workers, ("data", aside), ("live", aside)], 1):
                worker = processes.python_command("webapp.cli", "worker", "--queue", queue)
                start = partial(processes.spawn, worker, env=os.environ | own)
                self._start(f"{queue} worker ({place})", start)
            if demo:
                try:
                    queue_demo(admin)
                except InputError as error:
                    self._say(f"The demo runs were not queued: {error}")

            shown = (
                "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            )
            url = f"http://{shown}:{listener.getsockname()[1]}"
            self._await(lambda: _serves(url), "the web server did not start")
            self._say(f"Errata keeps its data in {settings.ERRATA_HOME}. Ctrl-C stops it.")
            self._say(f"Sign in as {admin.username}: {url}{sign_in_path(admin)}")
            self._watch()
            self._say("Stopping.")

    def _say(self, message: str) -> None:
        self.stdout.write(message)
        self.stdout.flush()

    def _start(self, name: str, start: Callable[[], subprocess.Popen[bytes]]) -> None:
        self._children[name] = (start(), start)

    def _await(self, ready: Callable[[], bool], otherwise: str) -> None:
        deadline = time.monotonic() + 60
        while not ready() and not self._stop.wait(0.05):
            if time.monotonic() > deadline or any(
                child.poll() is not None for child, _ in self._children.values()
            ):
                raise CommandError(otherwise)

    def _watch(self) -> None:
        # No lease could be renewed while the database was away, so workers get time to catch up.
        grace = 3 * LEASE_RENEWAL_SECONDS + 2
        reap_from = time.monotonic() + grace
        while True:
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
                    reap_from = time.monotonic() + _REAP_SECONDS + grace
            if self._stop.wait(_REAP_SECONDS):
                return
            for name, (child, start) in self._children.items():
                if child.poll() is not None:
                    self._say(
                        f"The {name} ended with status {child.returncode}; starting it again."
                    )
                    self._start(name, start)

    def _stop_children(self) -> None:
        """The broker goes last, since the workers need it to say goodbye."""
        children = [child for child, _ in self._children.values()]
        first = children[1:] if settings.REDIS_SOCKET else children
        for child in first:
            child.terminate()
        for child in reversed(children):
            processes.stop(child, CHECKPOINT_GRACE_SECONDS + 15, send_sigterm=child not in first)


def _run_workers(each: int) -> list[tuple[str, dict[str, str]]]:
    """Each one's queue and environment: one for every `each` GPUs, and one for the CPU."""
    gpus, each = [gpu["id"] for gpu in devices.visible_gpus()], max(each, 1)
    shares = [",".join(gpus[start : start + each]) for start in range(0, len(gpus), each)]
    on_gpus = [("runs", {"CUDA_VISIBLE_DEVICES": share}) for share in shares]
    return [*on_gpus, ("cpu" if gpus else "runs", {})]


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise CommandError(
            f"cannot listen on {host}:{port} ({error}); choose another with --port"
        ) from error


def _serves(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/health/", timeout=5):
            return True
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError)
