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
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs import event_log, processes
from jobs.celery import stopping
from jobs.models import Run
from jobs.models.base import LeaseLost, Status
from jobs.translations import store_translations

logger = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.25
_RENEW_SECONDS = 5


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
    if status != Status.SUCCEEDED:
        for leftover in run.folder.root.glob("*/"):  # a checkpoint, or half a model
            shutil.rmtree(leftover, ignore_errors=True)
    event_log.set_status(run.held(), run.pk, status, error, **fields)


def _begin(run: Run) -> None:
    """A new attempt starts over, with the cache's help, and supersedes what earlier ones logged."""
    with transaction.atomic():
        run.events.all().delete()
        run.translations.all().delete()
        if not event_log.set_status(run.held(), run.pk, Status.RUNNING, started=timezone.now()):
            raise LeaseLost
    shutil.rmtree(run.root, ignore_errors=True)
    run.folder.root.mkdir(parents=True)
    (run.folder.root / "spec.json").write_text(json.dumps(run.spec))
    (run.folder.root / "pins.json").write_text(json.dumps(run.pins))


def _follow(run: Run) -> tuple[Status, str, dict[str, Any]]:
    """How the attempt ended, why, and the child's last event."""
    root = run.folder.root
    command = processes.python(
        "mtcore", "run", root / "spec.json", "--out", root, "--json", "--pins", root / "pins.json"
    )
    with run.log.open("wb") as log:
        child = processes.spawn(command, stdout=subprocess.PIPE, stderr=log)
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    reader = threading.Thread(target=_read, args=(child.stdout, lines), daemon=True)
    reader.start()
    last: dict[str, Any] = {}
    renewed = time.monotonic()
    try:
        while reader.is_alive() or not lines.empty():
            reader.join(_FLUSH_SECONDS)
            if events := [json.loads(lines.get()) for _ in range(lines.qsize())]:
                last = events[-1]
                _store(run, events)
            if time.monotonic() - renewed > _RENEW_SECONDS:
                run.renew()
                renewed = time.monotonic()
            if last.get("type") == "finished":
                return Status.SUCCEEDED, "", last
            if run.held().filter(cancel_requested=True).exists():
                return Status.CANCELLED, "", last
            if stopping.is_set():
                return Status.QUEUED, "", last
        child.wait(_RENEW_SECONDS)
    finally:
        processes.stop(child, grace=3)
    return (
        Status.FAILED,
        last["message"] if last.get("type") == "failed" else processes.crash(child),
        last,
    )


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
    if not event_log.append(run.held(), run.pk, events, progress=run.progress):
        raise LeaseLost
