"""Watches a held-out slice while a run trains: which checkpoint to keep, and when to stop.

A rising reward proves nothing, so the slice is scored by a metric that training does not see.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from mtcore.analysis.significance import ALPHA, p_value, resampled_scores
from mtcore.errors import InputError
from mtcore.events import Check
from mtcore.languages import Direction
from mtcore.metrics.base import CorpusScore, Metric
from mtcore.run import Run
from mtcore.scoring import can_score
from mtcore.segments import Segment
from mtcore.spec import TrainingSpec
from mtcore.training.signs import Signs, read_signs

_DROP = 0.04  # of the metric's range, below the base model: 4 points of BLEU or chrF
_BAD_CHECKS = 2  # in a row, since RL often dips once and recovers
_SHOWN = 20  # these are followed from checkpoint to checkpoint
_REMEMBERED = ("kept_step", "_scores", "_statistics", "_expected_length", "_bad", "_stale")


class Watch:
    def __init__(
        self, run: Run, spec: TrainingSpec, segments: Sequence[Segment], steps: int
    ) -> None:
        self._run, self._options, self._segments, self._steps = run, spec.guard, segments, steps
        self.quarters = {ceil(steps * quarter / 4) for quarter in (1, 2, 3, 4)}
        self._due = self.quarters | (
            {ceil(steps * eighth / 8) for eighth in range(1, 8)} if steps >= 80 else set()
        )
        self._metric = _choose_metric(run, spec, segments)
        # Each direction is scored with its own tokenizer, and weighs by its size.
        self._rows: dict[Direction, list[int]] = defaultdict(list)
        for row, segment in enumerate(segments):
            self._rows[segment.direction].append(row)
        self.kept_step = 0
        self._scores: dict[int, float] = {}
        self._statistics: dict[int, list[Any]] = {}  # by direction, of the base and the kept step
        self._base: Signs | None = None
        self._expected_length = 0
        self._bad = self._stale = 0

    def state_dict(self) -> dict[str, Any]:
        base = self._base and asdict(self._base)
        return {name: getattr(self, name) for name in _REMEMBERED} | {"base": base}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _REMEMBERED})
        self._base = state["base"] and Signs(**state["base"])

    def is_due(self, step: int) -> bool:
        if self._options.every:
            return step % self._options.every == 0 or step == self._steps
        return step in self._due or (self._steps > 2000 and step % 250 == 0)

    def check(self, step: int) -> str | None:
        """Look at the policy, perhaps keep it, and return the reason to stop if there is one."""
        if not self._segments:
            self.kept_step = step
            return None
        hypotheses = self._run.policy.search(self._segments, beams=1)
        texts = [hypothesis.text for hypothesis in hypotheses]
        if self._base is None:
            pairs = zip(self._segments, texts, strict=True)
            self._expected_length = sum(len(segment.reference or text) for segment, text in pairs)
        signs = read_signs(self._segments, hypotheses, self._expected_length)
        self._base = self._base or signs
        faults = signs.faults(self._base, len(texts))
        values = asdict(signs)
        better = True
        if self._metric:
            scored = self._score(texts)
            values["score"] = self._scores[step] = float(self._mean([one.score for one in scored]))
            self._statistics[step] = [one.statistics for one in scored]
            now, base, kept = self._metric.quality(
                [self._scores[at] for at in (step, 0, self.kept_step)]
            )
            better = now > kept
            if now < base - _DROP * max(1, (100 / len(texts)) ** 0.5):
                faults.append(
                    f"held-out {self._metric.title} has gone from {self._shown(0)} "
                    f"to {self._shown(step)}"
                )
        if (better and not faults) or not self._options.enabled:
            self.kept_step = step
        self._statistics = {k: v for k, v in self._statistics.items() if k in (0, self.kept_step)}
        self._bad = self._bad + 1 if faults else 0
        self._stale = 0 if self.kept_step == step else self._stale + 1

        name = self._metric.name if self._metric else None
        self._run.reporter.emit(
            Check(step=step, metric=name, values=values, faults=faults, kept=self.kept_step == step)
        )
        self._run.show(
            step,
            [
                (*pair, "held-out", None)
                for pair in zip(self._segments[:_SHOWN], texts, strict=False)
            ],
        )
        if self._options.enabled and self._bad >= _BAD_CHECKS:
            return "; ".join(faults)
        if self._metric and self._stale >= self._options.patience:
            return f"held-out {self._metric.title} has not improved in {self._stale} checks"
        return None

    def verdict(self) -> str:
        step = self.kept_step
        if not step:
            return "No checkpoint beat the base model, so the tuned model is the base model."
        if not self._segments:
            return f"Kept step {step}, unchecked: there is too little data to hold any out."
        if not self._options.enabled:
            return f"Kept step {step}, as the guard is off."
        if not self._metric:
            return (
                f"Kept step {step}, the last with no sign of damage; "
                "the held-out data has no references to choose by."
            )
        doubt = f"; on {len(self._segments):,} segments, that could be chance"
        return (
            f"Kept step {step}, where held-out {self._metric.title} was {self._shown(step)} "
            f"against the base model's {self._shown(0)}{doubt * (self._p_value() >= ALPHA)}."
        )

    def _score(self, texts: Sequence[str]) -> list[CorpusScore]:
        assert self._metric
        return [
            self._metric.corpus([self._segments[i] for i in rows], [texts[i] for i in rows])
            for rows in self._rows.values()
        ]

    def _mean(self, by_direction: Sequence[Any]) -> Any:
        return np.average(by_direction, 0, list(map(len, self._rows.values())))

    def _p_value(self) -> float:
        """Of the kept step's gain. The slice chose that step, so this errs on the low side."""
        assert self._metric
        reducers = [partial(self._metric.reduce, target=target) for _, target in self._rows]
        base, kept = (
            self._mean(list(map(resampled_scores, map(np.array, self._statistics[at]), reducers)))
            for at in (0, self.kept_step)
        )
        return p_value(self._scores[self.kept_step] - self._scores[0], base, kept)

    def _shown(self, step: int) -> str:
        assert self._metric
        return self._metric.display(self._scores[step])


def _choose_metric(run: Run, spec: TrainingSpec, segments: Sequence[Segment]) -> Metric | None:
    if spec.guard.metric and not can_score(spec.guard.metric, segments):
        raise InputError(
            f"guard.metric: {spec.guard.metric} needs references, and the held-out data has none"
        )
    names = [name for name in ("chrf", "bleu", "ter", *spec.metrics) if not spec.optimises(name)]
    usable = (name for name in [spec.guard.metric, *names] if name and can_score(name, segments))
    return next(map(run.metric, usable), None)
