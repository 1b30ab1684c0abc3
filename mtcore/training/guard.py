"""The guard validates a translation model on held-out data while it trains.

It chooses the checkpoint to keep, and stops training if the model gets worse. A rising reward does
not prove that the model has improved, so the guard uses a metric that training does not optimise.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from mtcore.analysis.significance import ALPHA, p_value, resampled_scores
from mtcore.config.training import TrainingSpec
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.core.segments import Segment
from mtcore.metrics.base import Metric
from mtcore.reporting.events import Check
from mtcore.run.context import RunContext
from mtcore.run.metric_set import can_score
from mtcore.training.degeneration import DegenerationStats, measure_degeneration
from mtcore.training.sample_events import show_held_out

_MAX_SCORE_DROP = 0.04  # below the base model, as a share of the metric's range: 4 points of chrF
_MAX_BAD_CHECKS = 2  # in a row, because RL often gets worse once and then recovers
_STATE_FIELDS = (
    "kept_step",
    "scores",
    "statistics",
    "expected_length",
    "bad_checks",
    "checks_since_best",
)


def quarter_steps(total_steps: int) -> set[int]:
    """The last step of each quarter of a run."""
    return {ceil(total_steps * quarter / 4) for quarter in (1, 2, 3, 4)}


class Guard:
    def __init__(self, run: RunContext[TrainingSpec], segments: Sequence[Segment]) -> None:
        self._run, self._options, self._segments = run, run.spec.guard, segments
        self._metric = _choose_metric(run, segments)
        # Each language pair is scored with its own tokenizer, and is weighted by its size.
        self._rows_by_direction: dict[Direction, list[int]] = defaultdict(list)
        for row, segment in enumerate(segments):
            self._rows_by_direction[segment.direction].append(row)
        self._base_stats: DegenerationStats | None = None
        self.kept_step = 0
        self.scores: dict[int, float] = {}  # by step
        # The metric's statistics for each language pair, at step 0 and at the kept step.
        self.statistics: dict[int, list[Any]] = {}
        self.expected_length = 0  # of all the translations together, in characters
        self.bad_checks = self.checks_since_best = 0

    def state_dict(self) -> dict[str, Any]:
        base = self._base_stats and asdict(self._base_stats)
        return {name: getattr(self, name) for name in _STATE_FIELDS} | {"base": base}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _STATE_FIELDS})
        self._base_stats = state["base"] and DegenerationStats(**state["base"])

    def is_due(self, step: int, total_steps: int) -> bool:
        if self._options.every:
            return step % self._options.every == 0 or step == total_steps
        due = quarter_steps(total_steps)
        if total_steps >= 80:
            due |= {ceil(total_steps * eighth / 8) for eighth in range(1, 8)}
        return step in due or (total_steps > 2000 and step % 250 == 0)

    def check(self, step: int) -> str | None:
        """Validate the policy, and keep this step if it is the best. Returns any reason to stop."""
        if not self._segments:
            self.kept_step = step
            return None
        translations = self._run.translator.search(self._segments, num_beams=1)
        texts = [translation.text for translation in translations]
        if self._base_stats is None:
            pairs = zip(self._segments, texts, strict=True)
            self.expected_length = sum(len(segment.reference or text) for segment, text in pairs)
        stats = measure_degeneration(self._segments, translations, self.expected_length)
        self._base_stats = self._base_stats or stats
        regressions = stats.regressions(self._base_stats, len(texts))
        values = asdict(stats)
        is_best = True
        if self._metric:
            values["score"] = self._record_score(self._metric, step, texts)
            current, base, kept = self._metric.normalize(
                [self.scores[step], self.scores[0], self.scores[self.kept_step]]
            )
            is_best = current > kept
            # Fewer than 100 segments give a noisier score, so they get a wider margin.
            if current < base - _MAX_SCORE_DROP * max(1, (100 / len(texts)) ** 0.5):
                before = self._metric.display(self.scores[0])
                after = self._metric.display(self.scores[step])
                regressions.append(
                    f"held-out {self._metric.title} has gone from {before} to {after}"
                )
        if (is_best and not regressions) or not self._options.enabled:
            self.kept_step = step
        is_kept = self.kept_step == step
        self.statistics = {
            checked_step: statistics
            for checked_step, statistics in self.statistics.items()
            if checked_step in (0, self.kept_step)
        }
        self.bad_checks = self.bad_checks + 1 if regressions else 0
        self.checks_since_best = 0 if is_kept else self.checks_since_best + 1
        metric_name = self._metric.name if self._metric else None
        self._run.reporter.emit(
            Check(step=step, metric=metric_name, values=values, faults=regressions, kept=is_kept)
        )
        show_held_out(self._run, step, self._segments, texts)
        if self._options.enabled and self.bad_checks >= _MAX_BAD_CHECKS:
            return "; ".join(regressions)
        if self._metric and self.checks_since_best >= self._options.patience:
            return (
                f"held-out {self._metric.title} has not improved in {self.checks_since_best} checks"
            )
        return None

    def verdict(self) -> str:
        """Which step was kept and why, for the run's summary."""
        step = self.kept_step
        metric = self._metric
        if not step:
            return "No checkpoint beat the base model, so the tuned model is the base model."
        if not self._segments:
            return (
                f"Kept step {step} without checking it: there is too little data to hold any out."
            )
        if not self._options.enabled:
            return f"Kept step {step}, because the guard is off."
        if not metric:
            return (
                f"Kept step {step}, the last step with no sign of degeneration; "
                "the held-out data has no references to choose by."
            )
        verdict = (
            f"Kept step {step}, where held-out {metric.title} was "
            f"{metric.display(self.scores[step])} against the base model's "
            f"{metric.display(self.scores[0])}"
        )
        if self._p_value(metric) >= ALPHA:
            verdict += f"; on {len(self._segments):,} segments, that could be chance"
        return f"{verdict}."

    def _record_score(self, metric: Metric, step: int, texts: Sequence[str]) -> float:
        scores = [
            metric.score_corpus([self._segments[i] for i in rows], [texts[i] for i in rows])
            for rows in self._rows_by_direction.values()
        ]
        self.statistics[step] = [score.statistics for score in scores]
        self.scores[step] = float(self._weighted_mean([score.score for score in scores]))
        return self.scores[step]

    def _weighted_mean(self, by_direction: Sequence[Any]) -> Any:
        return np.average(by_direction, 0, list(map(len, self._rows_by_direction.values())))

    def _p_value(self, metric: Metric) -> float:
        """The p-value of the kept step's gain. It is too low, as the same data chose that step."""
        reducers = [partial(metric.reduce, target=target) for _, target in self._rows_by_direction]
        base, kept = (
            self._weighted_mean(
                list(map(resampled_scores, map(np.array, self.statistics[step]), reducers))
            )
            for step in (0, self.kept_step)
        )
        return p_value(self.scores[self.kept_step] - self.scores[0], base, kept)


def _choose_metric(run: RunContext[TrainingSpec], segments: Sequence[Segment]) -> Metric | None:
    spec = run.spec
    if spec.guard.metric and not can_score(spec.guard.metric, segments):
        raise InputError(
            f"guard.metric: {spec.guard.metric} needs references, and the held-out data has none"
        )
    names = [name for name in ("chrf", "bleu", "ter", *spec.metrics) if not spec.optimises(name)]
    for name in [spec.guard.metric, *names]:
        if name and can_score(name, segments):
            return run.metrics[name]
    return None
