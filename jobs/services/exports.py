"""Starts the export of a run's model to CTranslate2. A data worker does the conversion."""

from jobs.models import Export, Run
from jobs.models.base import Status
from jobs.models.deletion import deletion_lock
from jobs.scheduling import disk
from jobs.scheduling.celery import notify_data_worker


def start(run: Run) -> Export:
    """If the run already has an export, it is queued again only if it failed."""
    run.require_translator()
    disk.require_space()
    with deletion_lock(run):
        export, is_new = Export.objects.get_or_create(run=run)
        failed = Export.objects.filter(pk=export.pk, status=Status.FAILED)
        if is_new or failed.update(status=Status.QUEUED, error="", workers_lost=0):
            notify_data_worker(export)
        export.refresh_from_db()
    return export
