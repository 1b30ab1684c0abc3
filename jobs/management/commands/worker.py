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
    help = "Start a worker, which does one job at a time, on the GPUs that it can see."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--queue", choices=Worker.Queue.values, default="runs")
        parser.add_argument(
            "--check", action="store_true", help="only say whether this host has such a worker"
        )

    def handle(self, *args: object, queue: str, check: bool, **options: object) -> None:
        if check:
            if not Worker.objects.alive().filter(host=socket.gethostname(), queue=queue).exists():
                raise CommandError(f"this host has no live {queue} worker")
            return
        if not broker.is_reachable():
            raise CommandError(
                "Redis does not answer. Start `errata serve` first, or set REDIS_URL."
            )
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # number them as nvidia-smi does
        if queue != "runs":  # exports and typed text must not take training's GPU memory
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        # Celery warns of root because of pickled messages, which are not accepted here.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        with registration.register_worker(queue) as worker:
            if worker.gpu_fault:
                self.stderr.write(f"This worker takes no GPU runs, because {worker.gpu_fault}.")
            # A thread, not a forked child: the task must hear that its worker is told to stop.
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
