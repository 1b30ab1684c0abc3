"""Downsampling of curves."""

from jobs.models import Run
from jobs.scheduling import event_log
from mtcore.reporting.events import Step


def test_a_long_curve_is_downsampled_and_a_short_range_has_every_step(api, stored):
    run = stored.run()
    steps = [{"type": "step", "step": n, "values": {"loss": n / 2}} for n in range(1, 3001)]
    event_log.append(Run.objects.filter(pk=run.pk), run.pk, [Step(**step) for step in steps])
    url = f"/api/v1/runs/{run.pk}/curves/"
    full_range = api.get(url).json()
    assert (full_range["seq"], len(full_range["events"])) == (3000, 1000)
    assert [full_range["events"][i] for i in (0, -1)] == [steps[0], steps[-1]]
    assert api.get(url, {"first": 101, "last": 400}).json()["events"] == steps[100:400]
