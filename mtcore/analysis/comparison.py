"""Systems side by side on one test set, each against a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from mtcore.analysis.glossary import TermUse
from mtcore.analysis.significance import ALPHA, half_interval, p_value
from mtcore.analysis.system_stats import Bucket, Profile
from mtcore.core.segments import Severity
from mtcore.metrics import METRICS
from mtcore.reporting.results import Result


@dataclass(frozen=True)
class Entry:
    name: str
    results: dict[str, Result]  # by metric
    profile: Profile
    span_metric: str | None
    trained_on_spans: bool


class Score(BaseModel):
    score: float
    interval: float
    """Half the width of the 95% confidence interval."""
    signature: str
    own_name: str | None
    trained_on: bool
    change: float | None = None
    """From the baseline's score; None where the two were not measured alike."""
    p_value: float | None = None
    trend: Literal["better", "worse", "level"] = "level"
    """`level` unless p is below 0.05."""


class System(BaseModel):
    name: str
    scores: dict[str, Score]
    errors: dict[Severity, float] | None
    """Per 100 words, as `span_metric` marks them."""
    span_metric: str | None
    trained_on_spans: bool
    lost: dict[str, int]
    by_length: dict[str, Bucket]
    terms: TermUse | None = None


def compare_to_baseline(baseline: Entry, entry: Entry) -> System:
    scores = {}
    for name, result in entry.results.items():
        resamples = entry.profile.resamples[name]
        score = scores[name] = Score(
            score=result.score,
            interval=half_interval(resamples),
            signature=result.signature,
            own_name=result.own_name,
            trained_on=result.trained_on and result.system != "base",
        )
        other = baseline.results.get(name)
        if entry is not baseline and other and _measure(other) == _measure(result):
            score.change = result.score - other.score
            score.p_value = p_value(score.change, baseline.profile.resamples[name], resamples)
            if score.p_value < ALPHA:
                score.trend = "better" if METRICS[name].normalize(score.change) > 0 else "worse"
    own = entry.profile.model_dump(include={"errors", "lost", "by_length"})
    own |= {"span_metric": entry.span_metric, "trained_on_spans": entry.trained_on_spans}
    return System(name=entry.name, scores=scores, **own)


def verdict_of(systems: Sequence[System], baseline: System) -> tuple[str | None, System, str]:
    """The metric to go by, the baseline's best rival by it, and a plain sentence."""
    rivals = [system for system in systems if system is not baseline]
    if not rivals:
        return next(iter(baseline.scores), None), baseline, "There is only one system to look at."
    shared = [
        name
        for name in baseline.scores
        if all(name in rival.scores and rival.scores[name].change is not None for rival in rivals)
    ]
    if not shared:
        return None, rivals[0], "These systems were not scored by any one metric, set up alike."

    def trained_on(name: str) -> bool:
        return any(system.scores[name].trained_on for system in systems)

    name = min(shared, key=lambda name: (trained_on(name), name == "bleu"))
    metric = METRICS[name]
    best = max(rivals, key=lambda rival: float(metric.normalize(rival.scores[name].score)))
    score = best.scores[name]
    size = f"{metric.display(abs(score.change or 0))} {metric.title} (p = {score.p_value:.3f})"
    subject = f"“{best.name}”" + f", the best of {len(rivals)}," * (len(rivals) > 1)
    if not score.change:
        verdict = f"{subject} and “{baseline.name}” have the same {metric.title}."
    elif score.trend == "level":
        side = "ahead of" if metric.normalize(score.change) > 0 else "behind"
        verdict = f"{subject} is {side} “{baseline.name}” by {size}, which could be chance."
    else:
        verdict = f"{subject} is {score.trend} than “{baseline.name}” by {size}."
    if trained_on(name):
        verdict += f" Training optimised {metric.title}, so this flatters."
    for other in shared:
        if {best.scores[other].trend, score.trend} == {"better", "worse"}:
            verdict += f" By {METRICS[other].title} it is {best.scores[other].trend}."
    return name, best, verdict


def comparability_warnings(entries: Sequence[Entry]) -> list[str]:
    """What makes these systems less than comparable."""
    results = [result for entry in entries for result in entry.results.values()]
    found = [
        f"{metric.title} was set up in more than one way; see the signatures."
        for name, metric in METRICS.items()
        if len({_measure(result) for result in results if result.metric == name}) > 1
    ]
    engines = {result.signature.partition("|engine:")[2] for result in results} - {""}
    if len(engines) > 1:
        found.append(
            f"Decoded by {' and '.join(sorted(engines))}, which alone can change the text."
        )
    if len({entry.span_metric for entry in entries}) > 1:
        found.append("The errors were not all marked by the same metric.")
    return found


def _measure(result: Result) -> str:
    return result.signature.partition("|decode:")[0]
