"""Appending to a run's event log, and telling its viewers."""

import logging
from collections.abc import Sequence
from typing import Any

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from jobs.models import Event, Run
from jobs.models.base import Status

logger = logging.getLogger(__name__)


def group_of(run_id: int) -> str:
    return f"run.{run_id}"


@transaction.atomic
def append(
    rows: QuerySet[Run], run_id: int, events: Sequence[dict[str, Any]], **fields: Any
) -> bool:
    """Log events and write `fields`, if `rows` still selects the run. The UPDATE is the lock."""
    if not rows.update(last_seq=F("last_seq") + len(events), **fields):
        return False
    last = Run.objects.values_list("last_seq", flat=True).get(pk=run_id)
    Event.objects.bulk_create(
        Event(
            run_id=run_id,
            seq=seq,
            type=event["type"],
            step=event.get("step"),
            data={k: v for k, v in event.items() if k != "type"},
        )
        for seq, event in enumerate(events, last - len(events) + 1)
    )
    transaction.on_commit(lambda: _notify(run_id, last))
    return True


def set_status(
    rows: QuerySet[Run], run_id: int, status: Status, error: str = "", **fields: Any
) -> bool:
    ended = status not in (Status.QUEUED, Status.RUNNING)
    event = {"type": "status", "status": status.value, "error": error}
    finished = timezone.now() if ended else None
    return append(
        rows,
        run_id,
        [event],
        status=status,
        error=error,
        progress=None,
        finished=finished,
        **fields,
    )


def _notify(run_id: int, seq: int) -> None:
    notice = {"type": "logged", "seq": seq}
    try:
        async_to_sync(get_channel_layer().group_send)(group_of(run_id), notice)
    except Exception as error:  # viewers also poll, so a lost notice must never fail a run
        logger.debug("No notice sent for run %s: %s", run_id, error)
