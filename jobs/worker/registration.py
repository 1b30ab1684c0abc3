"""Registers a worker in the database, and updates its row with each heartbeat."""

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
    stop_requested = threading.Event()

    def save_heartbeat() -> None:
        worker.memory = devices.host_memory()
        worker.seen = Now()
        if worker.gpus:
            # If nvidia-smi times out once, the worker must not become a CPU worker.
            worker.gpus = devices.visible_gpus() or worker.gpus
        worker.save()

    def heartbeat_loop() -> None:
        while not stop_requested.wait(LEASE_RENEWAL_SECONDS):
            retry_on_db_outage(save_heartbeat)
        connection.close()

    retry_on_db_outage(save_heartbeat)
    heartbeat_thread = threading.Thread(target=heartbeat_loop, daemon=True)
    heartbeat_thread.start()
    try:
        yield worker
    finally:
        stop_requested.set()
        heartbeat_thread.join(5)
        with suppress(*DB_OUTAGE_ERRORS):
            connection.close()  # this thread's connection has been idle, and may be broken
            Worker.objects.filter(pk=worker.pk).update(stopped=True)
