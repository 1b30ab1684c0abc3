"""A run's results, formatted for display."""

from dataclasses import dataclass
from typing import Literal

from jobs.models import Run
from mtcore.metrics import MEASURES
from mtcore.reporting.results import HELD_OUT, Result, TestSummary

TestId = int | str  # a dataset's id, or HELD_OUT


@dataclass(frozen=True)
class DisplayScore:
    test: TestId
    title: str
    base: str
    tuned: str | None
    change: str | None
    trend: Literal["better", "worse", "level"]
    trained_on: bool
    signature: str


@dataclass(frozen=True)
class ScoredTestSet:
    name: str
    summary: TestSummary
    scores: list[DisplayScore]


def display_scores(run: Run) -> list[DisplayScore]:
    """One entry for each result, except that a tuned score shares the entry of its base score."""
    tuned_scores: dict[tuple[TestId, str], float] = {}
    other_results = []
    for result in run.results:
        if result.system == "tuned" and run.has_model:
            tuned_scores[result.test, result.metric] = result.score
        else:
            other_results.append(result)
    return [
        _display_score(run, result, tuned_scores.get((result.test, result.metric)))
        for result in other_results
    ]


def scored_test_sets(run: Run) -> list[ScoredTestSet]:
    names: dict[TestId, str] = dict(run.datasets.values_list("pk", "name"))
    names[HELD_OUT] = "Held-out data"
    scores = display_scores(run)
    return [
        ScoredTestSet(
            name=names[summary.test],
            summary=summary,
            scores=[score for score in scores if score.test == summary.test],
        )
        for summary in run.test_summaries
    ]


def _display_score(run: Run, result: Result, tuned_score: float | None) -> DisplayScore:
    metric = MEASURES[result.metric]
    title = result.title_with_annotator(metric.title)
    tuned = change = None
    if tuned_score is not None:
        tuned = metric.display(tuned_score)
        change = metric.display(tuned_score - result.score, signed=True)
    gain = metric.normalize(float(change or 0))
    return DisplayScore(
        test=result.test,
        title=title if "model" in run.spec else f"{title}, {result.system}",
        base=metric.display(result.score),
        tuned=tuned,
        change=change,
        trend="better" if gain > 0 else "worse" if gain < 0 else "level",
        trained_on=result.trained_on,
        signature=result.signature,
    )
