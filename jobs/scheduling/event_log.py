"""Appends to a run's event log, and notifies the run's viewers."""

import logging
from collections.abc import Sequence
from typing import Literal

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from pydantic import BaseModel

from jobs.models import Event, Run
from jobs.models.base import LEASE_DURATION, Status
from jobs.models.pydantic_field import to_json_data
from jobs.models.sanitize import replace_nul
from mtcore.reporting import events

logger = logging.getLogger(__name__)


class StatusChanged(BaseModel):
    """The only event that the server logs itself. All others come from `python -m mtcore`."""

    type: Literal["status"] = "status"
    status: Status
    error: str


def channel_group_name(run_id: int) -> str:
    return f"run.{run_id}"


@transaction.atomic
def append(
    rows: QuerySet[Run],
    run_id: int,
    new_events: Sequence[events.Event | StatusChanged],
    **fields: object,
) -> bool:
    """Log the events and write `fields`. Returns False if `rows` no longer selects the run."""
    # The UPDATE also locks the row, so two writers cannot use the same sequence numbers.
    if not rows.update(last_seq=F("last_seq") + len(new_events), **fields):
        return False
    last_seq = Run.objects.values_list("last_seq", flat=True).get(pk=run_id)
    Event.objects.bulk_create(
        _event_row(run_id, seq, event)
        for seq, event in enumerate(new_events, last_seq - len(new_events) + 1)
    )
    transaction.on_commit(lambda: _notify(run_id, last_seq))
    return True


def set_status(
    rows: QuerySet[Run], run_id: int, status: Status, error: str = "", **fields: object
) -> bool:
    has_ended = status not in (Status.QUEUED, Status.RUNNING)
    event = StatusChanged(status=status, error=error)
    finished = timezone.now() if has_ended else None
    if status == Status.RUNNING:
        fields["running_since"] = timezone.now()
    elif run := rows.defer("spec", "pins", "results", "summary").first():
        # A worker that died was working only until it last renewed its lease.
        last_renewal = run.lease_until - LEASE_DURATION if run.lease_until else timezone.now()
        fields |= {"running_since": None, "past_duration": run.duration_until(last_renewal)}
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


def _event_row(run_id: int, seq: int, event: events.Event | StatusChanged) -> Event:
    data = replace_nul(to_json_data(event))
    return Event(run_id=run_id, seq=seq, type=data.pop("type"), step=data.get("step"), data=data)


def _notify(run_id: int, seq: int) -> None:
    notice = {"type": "logged", "seq": seq}
    try:
        async_to_sync(get_channel_layer().group_send)(channel_group_name(run_id), notice)
    except Exception as error:  # viewers also poll, so a lost notice must never fail a run
        logger.debug("No notice sent for run %s: %s", run_id, error)
