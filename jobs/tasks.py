"""What workers do when they are woken."""

from contextlib import suppress

from django.db import connection

from jobs import datasets
from jobs.celery import app
from jobs.models import DataTask, Run
from jobs.models.base import LeaseLost
from jobs.supervisor import supervise


@app.task(name="errata.runs")
def do_run(pk: int) -> None:
    try:
        with suppress(LeaseLost):
            if run := Run.claim(pk):
                supervise(run)
    finally:
        connection.close()


@app.task(name="errata.data")
def do_data_task(pk: int) -> None:
    try:
        with suppress(LeaseLost):
            if task := DataTask.claim(pk):
                datasets.work(task)
    finally:
        connection.close()
