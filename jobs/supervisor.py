"""One attempt at a run: start `python -m mtcore`, store what it reports, and end it.

Only that child loads torch, so its memory is freed when it exits and its crash spares the worker.
"""

import json
import logging
import queue
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from jobs import event_log, processes
from jobs.celery import stopping
from jobs.models import Run
from jobs.models.base import LeaseLost, Status
from jobs.translations import store_translations

logger = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.25
_RENEW_SECONDS = 5
SAVE_SECONDS = 120  # for a run that is told to stop, to end its step and write a checkpoint


def supervise(run: Run) -> None:
    try:
        _begin(run)
        status, error, last = _follow(run)
        fields = {}
        if status == Status.SUCCEEDED:
            store_translations(run, len(last["summary"]["tests"]))
            fields = {"results": last["results"], "summary": last["summary"]}
    except LeaseLost:
        raise
    except Exception as fault:
        logger.exception("Run %s failed in the worker", run.pk)
        status, error, fields = Status.FAILED, f"the worker failed: {fault}", {}
    if status == Status.SUCCEEDED:
        run.checkpoint = fields["checkpoint"] = ""
    run.renew()  # or a worker that has lost the run would remove its successor's files
    _tidy(run, keep=run.folder.model if status == Status.SUCCEEDED else None)
    event_log.set_status(run.held(), run.pk, status, error, **fields)


def _begin(run: Run) -> None:
    """A new attempt goes on from the checkpoint, and supersedes all that was logged after it."""
    with transaction.atomic():
        run.events.filter(Q(seq__gt=run.checkpoint_seq) | Q(type="status")).delete()
        run.translations.all().delete()
        started = run.started if run.checkpoint else timezone.now()
        if not event_log.set_status(run.held(), run.pk, Status.RUNNING, started=started):
            raise LeaseLost
    _tidy(run)
    run.folder.root.mkdir(parents=True)
    (run.folder.root / "spec.json").write_text(json.dumps(run.spec))
    (run.folder.root / "pins.json").write_text(json.dumps(run.pins))


def _tidy(run: Run, keep: Path | None = None) -> None:
    """Remove what attempts have left: old checkpoints, or half a model. Their logs stay."""
    for folder in run.root.glob("attempt-*/*/"):
        if folder not in (keep, run.root / run.checkpoint):
            shutil.rmtree(folder, ignore_errors=True)


def _follow(run: Run) -> tuple[Status, str, dict[str, Any]]:
    """How the attempt ended, why, and the child's last event."""
    root = run.folder.root
    command = processes.python(
        "mtcore", "run", root / "spec.json", "--out", root, "--json", "--pins", root / "pins.json"
    )
    command += ["--resume", run.root / run.checkpoint] * bool(run.checkpoint)
    with run.log.open("wb") as log:
        child = processes.spawn(command, stdout=subprocess.PIPE, stderr=log)
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    reader = threading.Thread(target=_read, args=(child.stdout, lines), daemon=True)
    reader.start()
    last: dict[str, Any] = {}
    renewed = time.monotonic()
    ending: Status | None = None  # once the child has been told to save and stop
    deadline = float("inf")
    try:
        while (reader.is_alive() or not lines.empty()) and time.monotonic() < deadline:
            reader.join(_FLUSH_SECONDS)
            if events := [json.loads(lines.get()) for _ in range(lines.qsize())]:
                last = events[-1]
                _store(run, [event for event in events if not ending or event["type"] != "failed"])
            if time.monotonic() - renewed > _RENEW_SECONDS:
                run.renew()
                renewed = time.monotonic()
            if last.get("type") == "finished":
                return Status.SUCCEEDED, "", last
            if not ending and (ending := _told_to_end(run)):
                child.terminate()
                deadline = time.monotonic() + SAVE_SECONDS
        if ending:
            return _told_to_end(run) or ending, "", last
        child.wait(_RENEW_SECONDS)
    finally:
        processes.stop(child, grace=3)
    error = last["message"] if last.get("type") == "failed" else processes.crash(child)
    return Status.FAILED, error, last


def _told_to_end(run: Run) -> Status | None:
    if run.held().filter(cancel_requested=True).exists():
        return Status.CANCELLED
    return Status.QUEUED if stopping.is_set() else None


def _read(stream: Iterable[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    for line in stream:
        if line.endswith(b"\n"):  # a killed child can leave half a line
            lines.put(line)


def _store(run: Run, events: list[dict[str, Any]]) -> None:
    for event in events:
        if event["type"] == "stage" and event["state"] == "started":
            run.progress = {"stage": event["name"], "done": 0, "total": 0, "since": time.time()}
        elif event["type"] == "progress" and run.progress:
            run.progress |= {"done": event["done"], "total": event["total"]}
    before = run.checkpoint
    with transaction.atomic():
        if not event_log.append(run.held(), run.pk, events, progress=run.progress):
            raise LeaseLost
        # A checkpoint counts only once it is stored with every event before it.
        if any(event["type"] == "checkpoint" for event in events):
            newest = run.events.filter(type="checkpoint").latest("seq")
            run.checkpoint = f"{run.folder.root.name}/{newest.data['name']}"
            run.renew(checkpoint=run.checkpoint, checkpoint_seq=newest.seq)
    if run.checkpoint != before:
        for folder in run.root.glob("attempt-*/checkpoint-*[0-9]"):
            if folder.name < Path(run.checkpoint).name:
                shutil.rmtree(folder, ignore_errors=True)
