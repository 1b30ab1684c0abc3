"""A run's results, arranged to be read."""

from dataclasses import dataclass
from typing import Any

from jobs.models import Run
from mtcore.metrics import MEASURES
from mtcore.reporting.results import HELD_OUT


@dataclass(frozen=True)
class Score:
    test: Any
    title: str
    base: str
    tuned: str | None
    change: str | None
    trend: str  # better, worse or level
    trained_on: bool
    signature: str


def scores_of(run: Run) -> list[Score]:
    tuned = {
        (row["test"], row["metric"]): row["score"]
        for row in run.results
        if row["system"] == "tuned" and run.has_model
    }
    scores = []
    for row in (row for row in run.results if row["system"] != "tuned" or not run.has_model):
        metric, after = MEASURES[row["metric"]], tuned.get((row["test"], row["metric"]))
        change = None if after is None else metric.display(after - row["score"], signed=True)
        gain = metric.normalize(float(change or 0))
        title = " ".join(filter(None, [metric.title, row.get("own_name")]))
        scores.append(
            Score(
                test=row["test"],
                title=title + f", {row['system']}" * ("model" not in run.spec),
                base=metric.display(row["score"]),
                tuned=None if after is None else metric.display(after),
                change=change,
                trend="better" if gain > 0 else "worse" if gain < 0 else "level",
                trained_on=row["trained_on"],
                signature=row["signature"],
            )
        )
    return scores


def tests_of(run: Run) -> list[dict[str, Any]]:
    """Each test set's summary, with its name and scores."""
    names: dict[Any, str] = dict(run.datasets.values_list("pk", "name"))
    names[HELD_OUT] = "Held-out data"
    scores = scores_of(run)
    return [
        test
        | {"name": names[test["test"]], "scores": [s for s in scores if s.test == test["test"]]}
        for test in (run.summary or {}).get("tests", [])
    ]
