"""A worker's row, which tells the server that it is alive and what it has."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import connection
from django.db.models.functions import Now

from jobs.models import Worker
from jobs.models.base import RENEW_SECONDS
from jobs.scheduling.db_retry import OUTAGE, patiently
from jobs.worker import devices


@contextmanager
def registered(queue: str) -> Iterator[Worker]:
    worker = Worker(
        host=socket.gethostname(), pid=os.getpid(), queue=queue, cores=os.cpu_count() or 1
    )
    gpus = devices.visible_gpus()
    worker.gpu_fault = devices.gpu_fault() if gpus else ""
    worker.gpus = [] if worker.gpu_fault else gpus
    ended = threading.Event()

    def describe() -> None:
        worker.memory, worker.seen = devices.host_memory(), Now()
        # One slow answer from the driver must not turn it into a CPU worker.
        worker.gpus = worker.gpus and (devices.visible_gpus() or worker.gpus)
        worker.save()

    def beat() -> None:
        while not ended.wait(RENEW_SECONDS):
            patiently(describe)
        connection.close()

    patiently(describe)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield worker
    finally:
        ended.set()
        heart.join(5)
        with suppress(*OUTAGE):
            connection.close()  # it has been idle all along, and may be dead
            Worker.objects.filter(pk=worker.pk).update(stopped=True)
