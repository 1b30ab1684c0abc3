"""The Celery tasks. A message only tells a worker to look for work in the database."""

from django.db import connection

from jobs.models import Worker
from jobs.scheduling import dispatch
from jobs.scheduling.celery import app, shutdown_requested
from jobs.scheduling.db_retry import retry_on_db_outage
from jobs.worker import interactive
from jobs.worker.registry import JOB_RUNNERS, execute_job


@app.task(name="errata.runs")
def take_runs(worker_id: str) -> None:
    """Execute queued runs, one after another, until none is left that suits this worker."""
    try:
        worker = retry_on_db_outage(Worker.objects.get, pk=worker_id)
        while not shutdown_requested.is_set():
            run = retry_on_db_outage(dispatch.claim_next, worker)
            if run is None:
                break
            execute_job(run)
    finally:
        connection.close()


@app.task(name="errata.job")
def take_job(model_name: str, pk: int) -> None:
    """Execute one job of the data queue, unless another worker has claimed it."""
    try:
        if job := JOB_RUNNERS[model_name].model.claim(pk):
            execute_job(job)
    finally:
        connection.close()


@app.task(name="errata.answer")
def answer_request(run_id: int, request_json: str, reply_key: str) -> None:
    try:
        interactive.answer_request(run_id, request_json, reply_key)
    finally:
        connection.close()
