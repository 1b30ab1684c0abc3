"""One attempt at a run: start `python -m mtcore`, store its events, and end it.

Only that child process loads torch. Its memory is freed when it exits, and its crash does not end
the worker. It also keeps training while the database is down, and its events wait in the worker.
"""

import json
import shutil
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.models import Run
from jobs.models.base import LEASE_RENEWAL_SECONDS, Status
from jobs.models.run import StageProgress
from jobs.scheduling import disk, event_log
from jobs.scheduling.celery import shutdown_requested
from jobs.scheduling.db_retry import retry_on_db_outage
from jobs.scheduling.job_runner import AttemptFailed, JobFailed, JobRunner, JobStopped
from jobs.worker.index_translations import index_translations
from mtcore.core.errors import DISK_FULL
from mtcore.reporting.child_process import ChildProcess
from mtcore.reporting.events import Checkpoint, Event, Failed, Finished, Progress, Stage
from mtcore.reporting.results import RunFolder
from mtcore.run.checkpoints import is_complete_checkpoint
from mtcore.runtime.atomic import delete_partial_directories

_FLUSH_SECONDS = 0.25
CHECKPOINT_GRACE_SECONDS = 120  # for a run that must stop to finish its step and save a checkpoint


class RunSupervisor(JobRunner[Run]):
    model = Run
    uses_data_queue = False  # `dispatch` chooses the worker
    lease_renewal_seconds = LEASE_RENEWAL_SECONDS
    disk_full_message = DISK_FULL

    def run(self) -> None:
        run = self.job
        retry_on_db_outage(_prepare_attempt, run)
        child = _start_child(run)
        try:
            finished = self._follow(child)
        finally:
            # On a full disk, a last checkpoint would use the space that the database needs.
            child.stop(grace_seconds=0 if disk.is_full() else min(LEASE_RENEWAL_SECONDS, 3))
            delete_partial_directories(run.folder.root)
        if finished is None:
            disk.require_space()  # a process that cannot write may end with any error
            raise JobFailed(child.explain_failure())
        retry_on_db_outage(_index, run, finished)
        run.results = finished.results
        run.summary = finished.summary

    def finish(self, status: Status, error: str = "", **fields: object) -> None:
        run = self.job
        # This raises LeaseLost if another worker has the run, whose files must not be deleted.
        retry_on_db_outage(run.renew_lease)
        if status == Status.SUCCEEDED:
            for attempt_dir in run.root.glob("attempt-*"):
                RunFolder(attempt_dir).in_use_file.unlink(missing_ok=True)
            run.checkpoint = ""
            fields |= {"results": run.results, "summary": run.summary, "checkpoint": ""}
        _delete_unneeded_folders(run, keep=run.folder.model if status == Status.SUCCEEDED else None)
        super().finish(status, error, **fields)

    def retry_or_fail(self, row: QuerySet[Run], error: str) -> None:
        if self.job.cancel_requested:
            self.set_status(row, Status.CANCELLED)
        else:
            super().retry_or_fail(row, error)

    def set_status(
        self, row: QuerySet[Run], status: Status, error: str = "", **fields: object
    ) -> None:
        event_log.set_status(row, self.job.pk, status, error, **fields)

    def explain_unexpected_error(self, error: Exception) -> str:
        return f"the worker failed: {error}"

    def _follow(self, child: ChildProcess) -> Finished | None:
        """Store the child's events until it ends. Returns None if it failed."""
        run = self.job
        stop_status: Status | None = None  # set once the child has been asked to save and stop
        deadline = float("inf")
        while child.has_more_events and time.monotonic() < deadline:
            events = child.read_events(_FLUSH_SECONDS)
            if stop_status:  # the child reports a requested stop as a failure
                events = [event for event in events if not isinstance(event, Failed)]
            if events:
                _store_events(run, events)
            self.renew_lease_if_due()
            if events and isinstance(events[-1], Finished):
                return events[-1]
            if stop_status:
                continue
            disk.require_space()
            if stop_status := retry_on_db_outage(_requested_stop_status, run):
                child.request_stop()
                deadline = time.monotonic() + CHECKPOINT_GRACE_SECONDS
            elif child.seconds_since_heartbeat() > settings.WATCHDOG_SECONDS:
                child.log_stack_trace()
                raise AttemptFailed(
                    f"it sent no heartbeat for {settings.WATCHDOG_SECONDS:g} seconds; see the log"
                )
        if stop_status:
            # The user may have cancelled the run while it was saving for a worker's shutdown.
            raise JobStopped(retry_on_db_outage(_requested_stop_status, run) or stop_status)
        child.wait(5)
        return None


def _prepare_attempt(run: Run) -> None:
    """A new attempt resumes from the checkpoint, and replaces every event logged after it."""
    # The checkpoint is missing if a worker died just after success, or if a backup did not copy it.
    if not is_complete_checkpoint(run.root / run.checkpoint):
        run.checkpoint = ""
        run.checkpoint_seq = 0
    with transaction.atomic():
        run.renew_lease(checkpoint=run.checkpoint, checkpoint_seq=run.checkpoint_seq)
        run.events.filter(Q(seq__gt=run.checkpoint_seq) | Q(type="status")).delete()
        clock = {} if run.checkpoint else {"started": timezone.now(), "past_duration": timedelta()}
        event_log.set_status(run.leased_row(), run.pk, Status.RUNNING, "", **clock)
        run.refresh_from_db(fields=["last_seq"])
    _delete_unneeded_folders(run)
    run.folder.root.mkdir(parents=True)
    (run.folder.root / "spec.json").write_text(json.dumps(run.spec))
    (run.folder.root / "pins.json").write_text(json.dumps(run.pins))


def _start_child(run: Run) -> ChildProcess:
    root = run.folder.root
    arguments = ["run", root / "spec.json", "--out", root, "--json", "--pins", root / "pins.json"]
    if run.checkpoint:
        arguments += ["--resume", run.root / run.checkpoint]
    if run.worker and run.worker.gpus:
        arguments.append("--require-gpu")
    return ChildProcess(arguments, run.log_file)


def _index(run: Run, finished: Finished) -> None:
    disk.require_space()  # an index can be larger than the reserve, so a retry may never succeed
    index_translations(run, len(finished.summary.tests))


def _requested_stop_status(run: Run) -> Status | None:
    """The status that the run gets if it must stop now, or None if it may continue."""
    if run.leased_row().filter(cancel_requested=True).exists():
        return Status.CANCELLED
    return Status.QUEUED if shutdown_requested.is_set() else None


def _store_events(run: Run, events: Sequence[Event]) -> None:
    """Append events to the log. The run's progress and checkpoint change in one transaction."""
    checkpoint_fields: dict[str, object] = {}
    for seq, event in enumerate(events, run.last_seq + 1):
        match event:
            case Stage(state="started"):
                run.progress = StageProgress(stage=event.name, done=0, total=0, since=time.time())
            case Progress() if run.progress:
                run.progress.done = event.done
                run.progress.total = event.total
                run.progress.skipped = event.skipped
            case Checkpoint():  # it can be used only once every earlier event is stored
                run.checkpoint = f"{run.folder.root.name}/{event.name}"
                checkpoint_fields = {"checkpoint": run.checkpoint, "checkpoint_seq": seq}

    def append() -> None:
        # An earlier try may have been committed before the connection was lost. `last_seq` has
        # then changed, and the events are not appended again.
        row = run.leased_row().filter(last_seq=run.last_seq)
        if not event_log.append(row, run.pk, events, progress=run.progress, **checkpoint_fields):
            run.renew_lease()

    retry_on_db_outage(append)
    run.last_seq += len(events)
    if checkpoint_fields:
        _delete_older_checkpoints(run)


def _delete_older_checkpoints(run: Run) -> None:
    for folder in run.root.glob("attempt-*/checkpoint-*[0-9]"):
        if folder.name < Path(run.checkpoint).name:
            shutil.rmtree(folder, ignore_errors=True)


def _delete_unneeded_folders(run: Run, keep: Path | None = None) -> None:
    """Delete the old checkpoints and incomplete models of the attempts so far. Their logs stay."""
    # A worker that stalled must never delete the folders of a later attempt.
    for attempt in range(1, run.attempt + 1):
        for folder in run.root.glob(f"attempt-{attempt}/*/"):
            if folder not in (keep, run.root / run.checkpoint):
                shutil.rmtree(folder, ignore_errors=True)
