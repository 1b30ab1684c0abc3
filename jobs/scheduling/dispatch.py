"""Which worker may take which run, and in what order."""

import os
from datetime import timedelta
from functools import cached_property

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from jobs.models import Run, Worker
from jobs.models.base import Status
from jobs.scheduling import disk
from jobs.scheduling.celery import send_task
from mtcore.runtime.processes import describe_excess

# For this long after a GPU worker was last seen, `auto` runs wait for a GPU. Otherwise a restart of
# that worker would send them to a CPU, where they could take weeks.
_GPU_WORKER_GRACE_PERIOD = timedelta(hours=1)


def claim_next(worker: Worker) -> Run | None:
    """Claim the first queued run that this worker can take."""
    while pk := _eligible_runs(worker).values_list("pk", flat=True).first():
        if run := Run.claim(pk, worker=worker):
            return run
    return None


def idle_workers_with_work() -> list[Worker]:
    """Idle workers that could start a run."""
    idle_workers = Worker.objects.alive().exclude(runs__status=Status.RUNNING)
    return [worker for worker in idle_workers if _eligible_runs(worker).exists()]


def notify_idle_workers() -> None:
    def notify() -> None:
        for worker in idle_workers_with_work():
            send_task("errata.runs", [worker.pk], worker.celery_queue)

    transaction.on_commit(notify)


def cpu_process_problem(devices: int, queue: object) -> str:
    """If the run would go to a CPU worker, why none can start a process for each device."""
    if queue == Run.Queue.GPU or (queue != Run.Queue.CPU and _has_recent_gpu_worker()):
        return ""
    cores = [worker.cores for worker in Worker.objects.alive() if worker.takes_runs]
    return describe_excess(devices, max(cores, default=os.cpu_count() or 1))


class QueueSnapshot:
    """The queue at one moment. It makes the same few queries for any number of runs."""

    def queue_position(self, run: Run) -> int | None:
        """The run's position, counted from 1, or None if it is not queued.

        Only the runs that compete with it for a worker are counted. If no worker can take it, it is
        counted among the runs that no worker can take.
        """
        return self._positions.get(run.pk) if run.status == Status.QUEUED else None

    def blocked_reason(self, run: Run) -> str:
        """Why no worker can take this queued run. Empty if a worker can."""
        if not self.queue_position(run) or run.pk in self._eligible_positions:
            return ""
        if not self._workers:
            return "no worker is running"
        if disk.is_full():
            return "the disk is full; the run starts when there is space"
        if run.queue == Run.Queue.CPU:
            return "it asks for a CPU worker, and none is running"
        if max_gpus := max(len(worker.gpus) for worker in self._workers):
            return f"it needs {run.gpus} GPUs on one worker, and none has more than {max_gpus}"
        if faulty := next((worker for worker in self._workers if worker.gpu_fault), None):
            return f"it waits for a GPU, and worker {faulty} cannot use its GPU: {faulty.gpu_fault}"
        return "it waits for a GPU worker, and none is running"

    @cached_property
    def _positions(self) -> dict[int, int]:
        queued = queued_runs().values_list("pk", flat=True)
        blocked = (pk for pk in queued if pk not in self._eligible_positions)
        return {pk: position for position, pk in enumerate(blocked, 1)} | self._eligible_positions

    @cached_property
    def _workers(self) -> list[Worker]:
        return [worker for worker in Worker.objects.alive() if worker.takes_runs]

    @cached_property
    def _eligible_positions(self) -> dict[int, int]:
        """For each run that a worker can take, its best position in any worker's queue."""
        # Workers with the same queue and number of GPUs take the same runs, so one query is enough.
        distinct_workers = {(worker.queue, len(worker.gpus)): worker for worker in self._workers}
        positions: dict[int, int] = {}
        for worker in distinct_workers.values():
            for position, pk in enumerate(_eligible_runs(worker).values_list("pk", flat=True), 1):
                positions[pk] = min(position, positions.get(pk, position))
        return positions


def queued_runs() -> QuerySet[Run]:
    """The queued runs, in the order in which they will start."""
    return Run.objects.filter(status=Status.QUEUED).order_by("-priority", "pk")


def _eligible_runs(worker: Worker) -> QuerySet[Run]:
    if not worker.takes_runs or disk.is_full():
        return queued_runs().none()
    if worker.gpus:
        return queued_runs().exclude(queue=Run.Queue.CPU).filter(gpus__lte=len(worker.gpus))
    if worker.queue == Worker.Queue.CPU or _has_recent_gpu_worker():
        return queued_runs().filter(queue=Run.Queue.CPU)
    return queued_runs().exclude(queue=Run.Queue.GPU)


def _has_recent_gpu_worker() -> bool:
    recent_workers = Worker.objects.filter(
        queue=Worker.Queue.RUNS, seen__gte=Now() - _GPU_WORKER_GRACE_PERIOD
    )
    return any(recent_workers.values_list("gpus", flat=True))
