"""Which worker may take which run, and in what order."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from jobs.models import Run, Worker
from jobs.models.base import Status
from jobs.scheduling.celery import send_task

# While a GPU worker restarts, its runs must not fall to a CPU that would take weeks over them.
_GPU_REMEMBERED = timedelta(hours=1)


def claim_next(worker: Worker) -> Run | None:
    while pk := _open_to(worker).values_list("pk", flat=True).first():
        if run := Run.claim(pk, worker=worker):
            return run
    return None


def idle_workers_with_work() -> Iterable[Worker]:
    """Idle workers that could start a run."""
    idle = Worker.objects.alive().exclude(runs__status=Status.RUNNING)
    return [worker for worker in idle if _open_to(worker).exists()]


def notify_idle_workers() -> None:
    def wake() -> None:
        for worker in idle_workers_with_work():
            send_task("errata.runs", [worker.pk], worker.celery_queue)

    transaction.on_commit(wake)


class QueueSnapshot:
    """The queue at one moment. However many runs are asked about, it takes a few queries."""

    def queue_position(self, run: Run) -> int | None:
        """From 1; None for a run that is not waiting."""
        return self._positions.get(run.pk) if run.status == Status.QUEUED else None

    def blocked_reason(self, run: Run) -> str:
        """Why no worker can take a queued run, if none can."""
        if not self.queue_position(run) or run.pk in self._takeable:
            return ""
        if not self._workers:
            return "no worker is running"
        if run.queue == Run.Queue.CPU:
            return "it asks for a CPU worker, and none is running"
        if most := max(len(worker.gpus) for worker in self._workers):
            return f"it needs {run.gpus} GPUs on one worker, and none has more than {most}"
        if broken := next((worker for worker in self._workers if worker.gpu_fault), None):
            return f"it waits for a GPU, and {broken} cannot use its own: {broken.gpu_fault}"
        return "it waits for a GPU worker, and none is running"

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {
            pk: position
            for position, pk in enumerate(queued_runs().values_list("pk", flat=True), 1)
        }

    @cached_property
    def _workers(self) -> list[Worker]:
        return [worker for worker in Worker.objects.alive() if worker.takes_runs]

    @cached_property
    def _takeable(self) -> set[int]:
        kinds = {(worker.queue, len(worker.gpus)): worker for worker in self._workers}
        return {pk for one in kinds.values() for pk in _open_to(one).values_list("pk", flat=True)}


def queued_runs() -> QuerySet[Run]:
    """The next one first."""
    return Run.objects.filter(status=Status.QUEUED).order_by("-priority", "pk")


def _open_to(worker: Worker) -> QuerySet[Run]:
    if not worker.takes_runs:
        return queued_runs().none()
    if worker.gpus:
        return queued_runs().exclude(queue=Run.Queue.CPU).filter(gpus__lte=len(worker.gpus))
    recent = Worker.objects.filter(queue=Worker.Queue.RUNS, seen__gte=Now() - _GPU_REMEMBERED)
    if worker.queue == Worker.Queue.CPU or any(recent.values_list("gpus", flat=True)):
        return queued_runs().filter(queue=Run.Queue.CPU)
    return queued_runs().exclude(queue=Run.Queue.GPU)
