"""The background job that makes datasets and checks them."""

from django.db.models import QuerySet
from django.db.models.functions import Now

from jobs.models import Dataset, DataTask
from jobs.models.base import LEASE_DURATION, Status
from jobs.models.deletion import is_deleted
from jobs.scheduling.job_runner import JobRunner
from jobs.services.datasets import close_task, delete_leftovers, run_recipe
from mtcore.core.errors import InputError
from mtcore.data.checks import check_corpus
from mtcore.data.corpus import ProgressCallback, delete_corpus, sub_progress


class DataTaskRunner(JobRunner[DataTask]):
    model = DataTask

    def run(self) -> None:
        delete_leftovers(self.job)
        datasets = list(self.job.datasets.order_by("pk"))
        try:
            # Small datasets were already made during the request.
            if not all(dataset.is_ready for dataset in datasets):
                run_recipe(self.job, datasets, self._report_progress)
            count = len(datasets)
            for index, dataset in enumerate(datasets):
                progress = sub_progress(self._report_progress, index / count, (index + 1) / count)
                _check(dataset, progress)
        finally:
            # This job may have written more files after a dataset was deleted.
            for dataset in datasets:
                if is_deleted(dataset):
                    delete_corpus(dataset.path)

    def set_status(
        self, row: QuerySet[DataTask], status: Status, error: str = "", **fields: object
    ) -> None:
        """A task is deleted when it ends, and its datasets keep the outcome."""
        if status == Status.QUEUED:
            row.update(status=status, **fields)
        elif row.update(lease_until=Now() + LEASE_DURATION):
            close_task(self.job, error)

    def _report_progress(self, fraction: float) -> None:
        self.heartbeat(progress=fraction)


def _check(dataset: Dataset, progress: ProgressCallback) -> None:
    try:
        checks = check_corpus(dataset.corpus(), progress)
    except (OSError, InputError):
        if not is_deleted(dataset):
            raise
    else:
        Dataset.objects.filter(pk=dataset.pk).update(checks=checks)
