"""Loads a run's curves, downsampled so that a long run loads as fast as a short one."""

import numpy as np
from django.db.models import Max

from jobs.models import Run

_MAX_POINTS = 1000


def load_curves(run: Run, first: int = 0, last: int | None = None) -> dict[str, object]:
    """Events evenly spaced from step `first` to `last`, and the `seq` to continue from."""
    events = []
    for event_type in ("step", "check", "margins"):
        all_events = run.events.filter(type=event_type).order_by("step")
        latest_step = all_events.aggregate(Max("step"))["step__max"] or 0
        end = latest_step if last is None else min(last, latest_step)
        if event_type == "step":
            steps = np.linspace(max(first, 1), max(end, first, 1), _MAX_POINTS)
        else:
            steps = np.array(
                all_events.filter(step__range=(first, end)).values_list("step", flat=True)
            )
            steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _MAX_POINTS)).astype(int)]
        selected = all_events.filter(step__in=np.unique(steps.round()).astype(int).tolist())
        rows = selected.values_list("seq", "data")
        events += [{"type": event_type, **data} for seq, data in rows if seq <= run.last_seq]
    return {"seq": run.last_seq, "events": events}
