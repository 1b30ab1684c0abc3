"""The `errata worker` command."""

import os
import socket
import warnings

from celery.exceptions import SecurityWarning
from django.core.management import BaseCommand, CommandError, CommandParser

from jobs.models import Worker
from jobs.scheduling import broker
from jobs.scheduling.celery import app
from jobs.worker import registration


class Command(BaseCommand):
    help = "Start a worker. It runs one job at a time, on the GPUs that are visible to it."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--queue", choices=Worker.Queue.values, default="runs")
        parser.add_argument(
            "--check",
            action="store_true",
            help="only check that this host has a live worker for the queue",
        )

    def handle(self, *args: object, queue: str, check: bool, **options: object) -> None:
        if check:
            if not Worker.objects.alive().filter(host=socket.gethostname(), queue=queue).exists():
                raise CommandError(f"this host has no live {queue} worker")
            return
        if not broker.is_reachable():
            raise CommandError(
                "Redis cannot be reached. Start `errata serve` first, or set REDIS_URL."
            )
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # the GPU order of nvidia-smi
        if queue != "runs":  # only training may use GPU memory
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        # Celery warns against running as root because of pickled messages, which we do not accept.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        with registration.register_worker(queue) as worker:
            if worker.gpu_fault:
                self.stderr.write(f"This worker takes no GPU runs, because {worker.gpu_fault}.")
            # The task runs in a thread, because a forked child could not see `shutdown_requested`.
            app.worker_main(
                [
                    "--quiet",
                    "worker",
                    "--pool=threads",
                    "--concurrency=1",
                    f"--queues={worker.celery_queue}",
                    f"--hostname={queue}-{os.getpid()}@%h",
                    "--loglevel=WARNING",
                    "--without-gossip",
                    "--without-mingle",
                    "--without-heartbeat",
                ]
            )
