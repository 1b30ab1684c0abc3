"""One attempt at a run: start `python -m mtcore`, store what it reports, and end it.

Only that child loads torch, so its memory is freed when it exits and its crash spares the worker.
It also trains on while the database is away; its events wait here.
"""

import errno
import json
import logging
import shutil
import time
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from jobs.models import Run
from jobs.models.base import RENEW_SECONDS, LeaseLost, Status
from jobs.scheduling import event_log
from jobs.scheduling.celery import stopping
from jobs.scheduling.db_retry import patiently
from jobs.worker import reaper
from jobs.worker.index_translations import store_translations
from jobs.worker.run_process import Child
from mtcore.core.errors import DISK_FULL
from mtcore.reporting.results import RunFolder
from mtcore.run.checkpoints import is_complete_checkpoint
from mtcore.runtime import processes

logger = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.25
SAVE_SECONDS = 120  # for a run that is told to stop, to end its step and write a checkpoint


class _Hung(Exception):
    pass


def supervise(run: Run) -> None:
    try:
        patiently(_begin, run)
        status, error, last = _follow(run)
        fields = {}
        if status == Status.SUCCEEDED:
            patiently(store_translations, run, len(last["summary"]["tests"]))
            fields = {"results": last["results"], "summary": last["summary"], "checkpoint": ""}
    except LeaseLost:
        raise
    except _Hung:
        hung = f"it showed no sign of life for {settings.WATCHDOG_SECONDS:g} seconds; see the log"
        patiently(reaper.try_again, run, run.held(), hung)
        return
    except Exception as fault:
        logger.exception("Run %s failed in the worker", run.pk)
        is_full = isinstance(fault, OSError) and fault.errno == errno.ENOSPC
        status, fields = Status.FAILED, {}
        error = DISK_FULL if is_full else f"the worker failed: {fault}"
    patiently(run.renew)  # or a worker that has lost the run would remove its successor's files
    if status == Status.SUCCEEDED:
        for attempt in run.root.glob("attempt-*"):
            RunFolder(attempt).in_use_file.unlink(missing_ok=True)
        run.checkpoint = ""
    _tidy(run, keep=run.folder.model if status == Status.SUCCEEDED else None)
    patiently(event_log.set_status, run.held(), run.pk, status, error, **fields)


def _begin(run: Run) -> None:
    """A new attempt goes on from the checkpoint, and supersedes all that was logged after it."""
    # It is gone if a worker died just after success, or if a backup came just too late for it.
    if not is_complete_checkpoint(run.root / run.checkpoint):
        run.checkpoint, run.checkpoint_seq = "", 0
    with transaction.atomic():
        run.renew(checkpoint=run.checkpoint, checkpoint_seq=run.checkpoint_seq)
        run.events.filter(Q(seq__gt=run.checkpoint_seq) | Q(type="status")).delete()
        started = run.started if run.checkpoint else timezone.now()
        event_log.set_status(run.held(), run.pk, Status.RUNNING, started=started)
        run.refresh_from_db(fields=["last_seq"])
    _tidy(run)
    run.folder.root.mkdir(parents=True)
    (run.folder.root / "spec.json").write_text(json.dumps(run.spec))
    (run.folder.root / "pins.json").write_text(json.dumps(run.pins))


def _tidy(run: Run, keep: Path | None = None) -> None:
    """Remove what attempts have left: old checkpoints, or half a model. Their logs stay."""
    for attempt in range(1, run.attempt + 1):  # never a successor's, even if this one has stalled
        for folder in run.root.glob(f"attempt-{attempt}/*/"):
            if folder not in (keep, run.root / run.checkpoint):
                shutil.rmtree(folder, ignore_errors=True)


def _follow(run: Run) -> tuple[Status, str, dict[str, Any]]:
    """How the attempt ended, why, and the child's last event."""
    child, renewed = Child(run), time.monotonic()
    last: dict[str, Any] = {}
    ending: Status | None = None  # once the child has been told to save and stop
    deadline = float("inf")
    try:
        while child.has_more and time.monotonic() < deadline:
            if events := child.events(_FLUSH_SECONDS):
                last = next((event for event in events if event["type"] == "failed"), events[-1])
                _store(run, [event for event in events if not ending or event["type"] != "failed"])
            if time.monotonic() - renewed > RENEW_SECONDS:
                patiently(run.renew)
                renewed = time.monotonic()
            if last.get("type") == "finished":
                return Status.SUCCEEDED, "", last
            if not ending and (ending := patiently(_told_to_end, run)):
                child.process.terminate()
                deadline = time.monotonic() + SAVE_SECONDS
            if not ending and child.is_hung():
                child.log_stack()
                raise _Hung
        if ending:
            return patiently(_told_to_end, run) or ending, "", last
        child.process.wait(5)
    finally:
        processes.stop(child.process, grace=min(RENEW_SECONDS, 3))
    return Status.FAILED, processes.failure(child.process, last), last


def _told_to_end(run: Run) -> Status | None:
    if run.held().filter(cancel_requested=True).exists():
        return Status.CANCELLED
    return Status.QUEUED if stopping.is_set() else None


def _store(run: Run, events: list[dict[str, Any]]) -> None:
    fields: dict[str, Any] = {}
    for seq, event in enumerate(events, run.last_seq + 1):
        if event["type"] == "stage" and event["state"] == "started":
            run.progress = {"stage": event["name"], "done": 0, "total": 0, "since": time.time()}
        elif event["type"] == "progress" and run.progress:
            run.progress |= {"done": event["done"], "total": event["total"]}
        elif event["type"] == "checkpoint":  # it counts once stored with every event before it
            run.checkpoint = f"{run.folder.root.name}/{event['name']}"
            fields = {"checkpoint": run.checkpoint, "checkpoint_seq": seq}

    def append() -> None:
        """If an earlier try was committed though its answer was lost, the log has moved on."""
        unmoved = run.held().filter(last_seq=run.last_seq)
        if not event_log.append(unmoved, run.pk, events, progress=run.progress, **fields):
            run.renew()

    patiently(append)
    run.last_seq += len(events)
    for folder in run.root.glob("attempt-*/checkpoint-*[0-9]") if fields else ():
        if folder.name < Path(run.checkpoint).name:
            shutil.rmtree(folder, ignore_errors=True)
