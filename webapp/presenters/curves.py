"""A run's curves, thinned so that a million steps load as fast as a thousand."""

import numpy as np
from django.db.models import Max

from jobs.models import Run

_POINTS = 1000


def load_curves(run: Run, first: int = 0, last: int | None = None) -> dict[str, object]:
    """Events to draw, evenly spread from step `first` to `last`; and the `seq` to go on from."""
    events = []
    for kind in ("step", "check", "margins"):
        logged = run.events.filter(type=kind).order_by("step")
        highest = logged.aggregate(found=Max("step"))["found"] or 0
        high = highest if last is None else min(last, highest)
        if kind == "step":
            steps = np.linspace(max(first, 1), max(high, first, 1), _POINTS)
        else:
            steps = np.array(
                logged.filter(step__range=(first, high)).values_list("step", flat=True)
            )
            steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _POINTS)).astype(int)]
        wanted = logged.filter(step__in=np.unique(steps.round()).astype(int).tolist())
        found = wanted.values_list("seq", "data")
        events += [{"type": kind, **data} for seq, data in found if seq <= run.last_seq]
    return {"seq": run.last_seq, "events": events}
