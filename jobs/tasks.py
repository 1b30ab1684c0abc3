"""What workers do when they are woken."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import connection

from jobs.models import DataTask, Export, Run, Worker
from jobs.models.base import LeaseLost
from jobs.scheduling import dispatch
from jobs.scheduling.celery import app, stopping
from jobs.scheduling.db_retry import patiently
from jobs.services import datasets, exports, interactive
from jobs.worker.supervisor import supervise

_WORK: dict[Any, Callable[[Any], None]] = {DataTask: datasets.work, Export: exports.work}


@app.task(name="errata.runs")
def take_runs(worker_id: str) -> None:
    try:
        worker = patiently(Worker.objects.get, pk=worker_id)
        while not stopping.is_set() and (run := patiently(dispatch.claim_next, worker)):
            with suppress(LeaseLost):
                supervise(run)
    finally:
        connection.close()


@app.task(name="errata.job")
def do_job(kind: str, pk: int) -> None:
    [model] = (model for model in _WORK if model.__name__ == kind)
    try:
        with suppress(LeaseLost):
            if job := model.claim(pk):
                _WORK[model](job)
    finally:
        connection.close()


@app.task(name="errata.answer")
def answer(pk: int, request: str, key: str) -> None:
    try:
        interactive.answer(Run.objects.get(pk=pk), request, key)
    finally:
        connection.close()
