"""Compares systems on one test set with a baseline system."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel

from mtcore.analysis.glossary import TermUse
from mtcore.analysis.significance import ALPHA, half_interval, p_value
from mtcore.analysis.system_stats import Bucket, CountedSide, Profile
from mtcore.core.segments import Severity
from mtcore.metrics import METRICS
from mtcore.processing.integrity import DAMAGE_NAMES
from mtcore.reporting.results import Result


@dataclass(frozen=True)
class SystemResults:
    """What a run stored about one system on one test set."""

    name: str
    results: dict[str, Result]  # by metric
    profile: Profile
    span_metric: str | None
    trained_on_spans: bool  # whether training optimised the span metric


class Score(BaseModel):
    """One system's score by one metric, compared with the baseline's score."""

    score: float
    interval: float
    """Half the width of the 95% confidence interval."""
    signature: str
    own_name: str | None
    """The name of the trained annotator that gave the score, if one did."""
    trained_on: bool
    """Whether training optimised this metric."""
    change: float | None = None
    """The score minus the baseline's score; None if the metric's settings differ between them."""
    p_value: float | None = None
    trend: Literal["better", "worse", "level"] = "level"
    """It is `level` unless the p-value is below 0.05."""


class System(BaseModel):
    """One system, compared with the baseline."""

    name: str
    scores: dict[str, Score]
    errors: dict[Severity, float] | None
    """The errors that `span_metric` marks, per 100 words."""
    words_counted_in: CountedSide
    """The texts whose words `errors` is relative to."""
    span_metric: str | None
    trained_on_spans: bool
    lost: dict[str, int]
    by_length: dict[str, Bucket]
    terms: TermUse | None = None


class Verdict(NamedTuple):
    metric: str | None  # the metric that the verdict is based on
    best: System  # by that metric, the best system other than the baseline
    text: str


def compare_to_baseline(baseline: SystemResults, entry: SystemResults) -> System:
    scores = {}
    for name, result in entry.results.items():
        resamples = entry.profile.resamples[name]
        score = Score(
            score=result.score,
            interval=half_interval(resamples),
            signature=result.signature,
            own_name=result.own_name,
            trained_on=result.trained_on and result.system != "base",
        )
        baseline_result = None if entry is baseline else baseline.results.get(name)
        if baseline_result and baseline_result.metric_signature == result.metric_signature:
            score.change = result.score - baseline_result.score
            score.p_value = p_value(score.change, baseline.profile.resamples[name], resamples)
            if score.p_value < ALPHA:
                score.trend = "better" if METRICS[name].normalize(score.change) > 0 else "worse"
        scores[name] = score
    return System(
        name=entry.name,
        scores=scores,
        errors=entry.profile.errors,
        words_counted_in=entry.profile.words_counted_in,
        span_metric=entry.span_metric,
        trained_on_spans=entry.trained_on_spans,
        lost=entry.profile.lost,
        by_length=entry.profile.by_length,
    )


def choose_verdict(systems: Sequence[System], baseline: System) -> Verdict:
    """Choose a metric, and describe how the best of the other systems compares by that metric."""
    others = [system for system in systems if system is not baseline]
    if not others:
        first_metric = next(iter(baseline.scores), None)
        return Verdict(first_metric, baseline, "There is only one system, so nothing is compared.")
    shared_metrics = [
        name
        for name in baseline.scores
        if all(name in other.scores and other.scores[name].change is not None for other in others)
    ]
    if not shared_metrics:
        text = "No metric scored all of these systems with the same settings."
        return Verdict(None, others[0], text)

    def was_trained_on(name: str) -> bool:
        return any(system.scores[name].trained_on for system in systems)

    # A metric that no system was trained on is the fairest.
    metric_name = min(
        shared_metrics, key=lambda name: (was_trained_on(name), METRICS[name].coarse_on_sentences)
    )
    metric = METRICS[metric_name]
    best = max(others, key=lambda other: float(metric.normalize(other.scores[metric_name].score)))
    subject = f"“{best.name}”, the best of {len(others)}," if len(others) > 1 else f"“{best.name}”"
    score = best.scores[metric_name]
    sentences = [_describe_change(subject, f"“{baseline.name}”", metric_name, score)]
    if was_trained_on(metric_name):
        sentences.append(
            f"Training optimised {metric.title}, so this score is probably too optimistic."
        )
    for name in shared_metrics:
        if {best.scores[name].trend, score.trend} == {"better", "worse"}:
            sentences.append(f"By {METRICS[name].title}, it is {best.scores[name].trend}.")
    for kind, name in DAMAGE_NAMES.items():
        if best.lost[kind] > baseline.lost[kind]:
            sentences.append(
                f"It loses or breaks {name} more often, which is a critical error: in "
                f"{best.lost[kind]:,} of the segments, against {baseline.lost[kind]:,}."
            )
    return Verdict(metric_name, best, " ".join(sentences))


def _describe_change(subject: str, baseline_name: str, metric_name: str, score: Score) -> str:
    metric = METRICS[metric_name]
    if not score.change:
        return f"{subject} and {baseline_name} have the same {metric.title}."
    margin = f"{metric.display(abs(score.change))} {metric.title} (p = {score.p_value:.3f})"
    if score.trend == "level":
        relation = "ahead of" if metric.normalize(score.change) > 0 else "behind"
        return f"{subject} is {relation} {baseline_name} by {margin}, which could be chance."
    return f"{subject} is {score.trend} than {baseline_name} by {margin}."


def comparability_warnings(entries: Sequence[SystemResults]) -> list[str]:
    """A warning for each difference in how the systems were decoded or scored."""
    results = [result for entry in entries for result in entry.results.values()]
    warnings = [
        f"The systems were scored with different {metric.title} settings; see the signatures."
        for name, metric in METRICS.items()
        if len({result.metric_signature for result in results if result.metric == name}) > 1
    ]
    engines = {result.engine for result in results if result.engine}
    if len(engines) > 1:
        warnings.append(
            f"The systems were decoded by different engines ({' and '.join(sorted(engines))}). "
            "That alone can change the translations."
        )
    if len({entry.span_metric for entry in entries}) > 1:
        warnings.append("The errors were not all marked by the same metric.")
    return warnings
