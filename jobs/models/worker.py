"""The registered workers."""

import uuid

from django.db import models
from django.db.models.functions import Now

from jobs.models.base import LEASE_DURATION


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> "WorkerQuerySet":
        return self.filter(stopped=False, seen__gte=Now() - LEASE_DURATION)


class Worker(models.Model):
    """One `errata worker` process. Each of its heartbeats updates the row."""

    class Queue(models.TextChoices):
        RUNS = "runs"
        CPU = "cpu"  # only the runs that ask for a CPU
        DATA = "data"
        LIVE = "live"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    host = models.CharField(max_length=255)
    pid = models.PositiveIntegerField()
    queue = models.CharField(max_length=4, choices=Queue)
    cores = models.PositiveIntegerField()
    memory = models.JSONField()  # the host's memory, as a devices.Device
    gpus = models.JSONField(default=list)  # a list of devices.Device
    gpu_fault = models.TextField(
        blank=True, help_text="Why it cannot use its GPUs. It then has none, and works on the CPU."
    )
    seen = models.DateTimeField()
    stopped = models.BooleanField(default=False)

    objects = WorkerQuerySet.as_manager()

    class Meta:
        ordering = ["-queue", "host", "pid"]

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"

    @property
    def takes_runs(self) -> bool:
        return self.queue in (self.Queue.RUNS, self.Queue.CPU)

    @property
    def purpose(self) -> str:
        purposes = {"data": "Imports and exports", "live": "Typed text"}
        return purposes.get(self.queue, "Runs, on GPU" if self.gpus else "Runs, on CPU")

    @property
    def celery_queue(self) -> str:
        """Each worker that takes runs has its own queue, since not every run suits every worker."""
        return f"runs.{self.pk}" if self.takes_runs else self.queue
