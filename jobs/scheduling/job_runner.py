"""The life of a background job, from the moment a worker claims it until its status is stored."""

import logging
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Generic, TypeVar

from django.db.models import F, QuerySet

from jobs.models.base import Job, LeaseLost, Status
from jobs.models.sanitize import replace_nul
from jobs.scheduling.celery import shutdown_requested
from jobs.scheduling.db_retry import DB_OUTAGE_ERRORS, retry_on_db_outage
from mtcore.core.errors import InputError, is_disk_full

logger = logging.getLogger(__name__)

JobT = TypeVar("JobT", bound=Job)


class JobFailed(Exception):
    """The job failed for a known reason, which the message gives to the user."""


class AttemptFailed(Exception):
    """This attempt failed, but another attempt may succeed."""


class JobStopped(Exception):
    """The job stopped on request. Its status becomes `queued` or `cancelled`."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status


class JobRunner(ABC, Generic[JobT]):
    """Runs one attempt at a claimed job, and stores the outcome.

    To add a type of job, subclass `Job` and this class, implement `run`, and add the runner to
    `jobs/worker/registry.py`. The Celery task and the reaper need no change.
    """

    model: type[JobT]
    uses_data_queue = True  # False if the job has its own way to reach a worker
    max_retries = 2  # a job that kills every worker must not be retried for ever
    lease_renewal_seconds = 0.5
    disk_full_message = "the disk is full; free some space, and then try again"

    def __init__(self, job: JobT) -> None:
        self.job = job
        self._last_renewal = -float("inf")

    @abstractmethod
    def run(self) -> None:
        """Do the work, and call `heartbeat` often. The job succeeds if nothing is raised."""

    def execute(self) -> None:
        """Call `run`, and store the outcome unless another worker has taken over the job."""
        with suppress(LeaseLost):
            try:
                self.run()
            except LeaseLost:
                raise
            except JobStopped as stop:
                self.finish(stop.status)
            except Exception as error:
                self._store_failure(error)
            else:
                self.finish(Status.SUCCEEDED)

    def heartbeat(self, **fields: object) -> None:
        """Keep the lease. If the worker is shutting down, put the job back in the queue."""
        if shutdown_requested.is_set():
            raise JobStopped(Status.QUEUED)
        self.renew_lease_if_due(**fields)

    def renew_lease_if_due(self, **fields: object) -> None:
        """Write `fields` with each renewal. Raises LeaseLost if the job was taken over."""
        if time.monotonic() - self._last_renewal > self.lease_renewal_seconds:
            retry_on_db_outage(self.job.renew_lease, **fields)
            self._last_renewal = time.monotonic()

    def finish(self, status: Status, error: str = "", **fields: object) -> None:
        """Store the outcome of this attempt. Override this to remove the attempt's files."""
        row = self.job.leased_row()
        retry_on_db_outage(self.set_status, row, status, replace_nul(error), **fields)

    def retry_or_fail(self, row: QuerySet[JobT], error: str) -> None:
        """Queue the job again, or fail it with `error` if it has no retries left."""
        if self.job.workers_lost >= self.max_retries:
            self.set_status(row, Status.FAILED, error)
        else:
            self.set_status(row, Status.QUEUED, workers_lost=F("workers_lost") + 1)

    def set_status(
        self, row: QuerySet[JobT], status: Status, error: str = "", **fields: object
    ) -> None:
        """Write the status. `row` selects nothing if this attempt no longer has the job."""
        row.update(status=status, error=error, **fields)

    def explain_unexpected_error(self, error: Exception) -> str:
        return str(error) or type(error).__name__

    def _store_failure(self, error: Exception) -> None:
        if is_disk_full(error):
            self.finish(Status.FAILED, self.disk_full_message)
        elif isinstance(error, (AttemptFailed, *DB_OUTAGE_ERRORS)):
            retry_on_db_outage(self.retry_or_fail, self.job.leased_row(), str(error))
        elif isinstance(error, JobFailed | InputError):
            self.finish(Status.FAILED, str(error))
        else:
            logger.error(
                "%s %s failed in the worker", self.model.__name__, self.job.pk, exc_info=error
            )
            self.finish(Status.FAILED, self.explain_unexpected_error(error))
