"""Every type of background job."""

from typing import Any

from jobs.models.base import Job
from jobs.scheduling.job_runner import JobRunner
from jobs.worker.data_task_runner import DataTaskRunner
from jobs.worker.export_runner import ExportRunner
from jobs.worker.supervisor import RunSupervisor

# By the name of the job's model, which is how a Celery message gives the type.
JOB_RUNNERS: dict[str, type[JobRunner[Any]]] = {
    runner.model.__name__: runner for runner in (RunSupervisor, DataTaskRunner, ExportRunner)
}


def execute_job(job: Job) -> None:
    """Run one attempt at a job that this worker has claimed."""
    JOB_RUNNERS[type(job).__name__](job).execute()
