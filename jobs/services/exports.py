"""Converting a run's model to CTranslate2, on the queue that does not wait behind training."""

import json
import subprocess
from contextlib import suppress

from django.db import transaction

from jobs.models import Export, Run
from jobs.models.base import Status
from jobs.scheduling.celery import stopping, wake
from mtcore.runtime import processes


@transaction.atomic
def start(run: Run) -> Export:
    """Asked again, it only retries one that failed."""
    run.check_translator()
    export, is_new = Export.objects.get_or_create(run=run)
    failed = Export.objects.filter(pk=export.pk, status=Status.FAILED)
    if is_new or failed.update(status=Status.QUEUED, error="", workers_lost=0):
        wake(export)
    export.refresh_from_db()
    return export


def work(export: Export) -> None:
    root = export.run.folder.root
    command = processes.python("mtcore", "export", root, "--out", export.folder, "--json")
    with export.run.log.open("ab") as log:
        child = processes.spawn(command, stdout=subprocess.PIPE, stderr=log)
    output = b""
    try:
        while child.returncode is None:
            if stopping.is_set():
                export.held().update(status=Status.QUEUED)
                return
            export.renew()
            with suppress(subprocess.TimeoutExpired):
                output, _ = child.communicate(timeout=1)
    finally:
        processes.stop(child, grace=3)
    if child.returncode:
        last = json.loads([b"{}", *output.splitlines()][-1])
        export.held().update(status=Status.FAILED, error=processes.failure(child, last))
    else:
        export.held().update(status=Status.SUCCEEDED)
