"""What workers do when they are woken."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import connection

from jobs import datasets, exports, live
from jobs.celery import app
from jobs.models import DataTask, Export, Run
from jobs.models.base import LeaseLost
from jobs.supervisor import supervise

_WORK: dict[Any, Callable[[Any], None]] = {
    Run: supervise,
    DataTask: datasets.work,
    Export: exports.work,
}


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
        live.answer(Run.objects.get(pk=pk), request, key)
    finally:
        connection.close()
