"""A worker's row, which tells the server that it is alive and what it has."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import connection
from django.db.models.functions import Now

from jobs.models import Worker
from jobs.models.base import LEASE_RENEWAL_SECONDS
from jobs.scheduling.db_retry import DB_OUTAGE_ERRORS, retry_on_db_outage
from jobs.worker import devices


@contextmanager
def register_worker(queue: str) -> Iterator[Worker]:
    worker = Worker(
        host=socket.gethostname(), pid=os.getpid(), queue=queue, cores=os.cpu_count() or 1
    )
    gpus = devices.visible_gpus()
    worker.gpu_fault = devices.find_gpu_fault() if gpus else ""
    worker.gpus = [] if worker.gpu_fault else gpus
    ended = threading.Event()

    def describe() -> None:
        worker.memory, worker.seen = devices.host_memory(), Now()
        # One slow answer from the driver must not turn it into a CPU worker.
        worker.gpus = worker.gpus and (devices.visible_gpus() or worker.gpus)
        worker.save()

    def beat() -> None:
        while not ended.wait(LEASE_RENEWAL_SECONDS):
            retry_on_db_outage(describe)
        connection.close()

    retry_on_db_outage(describe)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield worker
    finally:
        ended.set()
        heart.join(5)
        with suppress(*DB_OUTAGE_ERRORS):
            connection.close()  # it has been idle all along, and may be dead
            Worker.objects.filter(pk=worker.pk).update(stopped=True)
