import os
import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from django.core.management import BaseCommand, CommandError, CommandParser

from jobs import broker
from jobs.celery import app


class Command(BaseCommand):
    help = "Start a worker, which does one job at a time."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--queue", choices=["runs", "data", "live"], default="runs")

    def handle(self, *args: Any, queue: str, **options: Any) -> None:
        if not broker.answers():
            raise CommandError(
                "Redis does not answer. Start `errata serve` first, or set REDIS_URL."
            )
        # Celery warns of root because of pickled messages, which are not accepted here.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        # A thread, not a forked child: the task must hear that its worker has been told to stop.
        app.worker_main(
            [
                "--quiet",
                "worker",
                "--pool=threads",
                "--concurrency=1",
                f"--queues={queue}",
                f"--hostname={queue}-{os.getpid()}@%h",
                "--loglevel=WARNING",
                "--without-gossip",
                "--without-mingle",
                "--without-heartbeat",
            ]
        )
