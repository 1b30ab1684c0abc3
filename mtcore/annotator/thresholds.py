"""Watches held-out sources while an annotator trains, to choose its checkpoint and thresholds.

A threshold is a number added to a label's logit. It is saved inside the model's own bias, so plain
COMET decides exactly as we do.
"""

from collections.abc import Sequence
from math import ceil
from statistics import fmean
from typing import Any

import numpy as np

from mtcore.annotator.agreement import agreement, labels
from mtcore.annotator.examples import Example, Examples, trials
from mtcore.annotator.model import tag_all
from mtcore.events import Check, Sample, Samples
from mtcore.metrics.xcomet import Tagged
from mtcore.reporter import Reporter
from mtcore.segments import Annotation

_SHIFTS = sorted(np.arange(-2, 4.1, 0.25).tolist(), key=abs)  # a tie goes to the smallest
_MOST_RATED = 1000
_SHOWN = 20


class Tuner:
    def __init__(
        self, model: Any, held_out: Examples, references: bool, steps: int, reporter: Reporter
    ) -> None:
        self._model, self._references, self._reporter = model, references, reporter
        self._due = {ceil(steps * part / 6) for part in range(1, 7)}
        self._rated = held_out.rated[:: ceil(len(held_out.rated) / _MOST_RATED) or 1]
        self._planted = trials(held_out.sound, 40, seed=0)
        self.kept_step, self.score, self.bias = 0, -1.0, [0.0] * 4

    def state_dict(self) -> dict[str, Any]:
        return {"kept_step": self.kept_step, "score": self.score, "bias": self.bias}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def is_due(self, step: int) -> bool:
        return step in self._due

    def check(self, step: int) -> None:
        examples = self._rated + self._planted
        if not examples:
            self.kept_step = step
            return
        tagged = tag_all(self._model, [one.row(self._references) for one in examples])
        rated, planted = (
            _Scorer(self._rated, tagged[: len(self._rated)]),
            _Scorer(self._planted, tagged[len(self._rated) :]),
        )
        # Raters seldom say critical, so planted errors set that threshold, and raters the other.
        grave = max(_SHIFTS, key=lambda shift: (planted or rated).f1([0, 0, 0, shift]))
        mild = max(_SHIFTS, key=lambda shift: (rated or planted).f1([0, shift, shift, grave]))
        bias = [0.0, mild, mild, grave]
        scorers = {"span_f1": rated, "planted_f1": planted}
        values = {name: scorer.f1(bias) for name, scorer in scorers.items() if scorer}
        score = fmean(values.values()) if values else 0.0
        shown = list(zip(examples, tagged, strict=True))[:: ceil(len(examples) / _SHOWN)]
        if not self.kept_step:  # the known errors stand where a base model's output would
            self._show(0, [(one, one.annotation) for one, _ in shown])
        if score >= self.score:
            self.kept_step, self.score, self.bias = step, score, bias
        self._reporter.emit(
            Check(step=step, metric=None, values=values, faults=[], kept=self.kept_step == step)
        )
        self._show(step, [(one, found.decode(bias)) for one, found in shown])

    def _show(self, step: int, shown: Sequence[tuple[Example, Annotation]]) -> None:
        samples = [
            Sample.of(one.segment, label="held-out", text=one.text, annotation=marks)
            for one, marks in shown
        ]
        self._reporter.emit(Samples(type="held_out", step=step, span_metric=None, samples=samples))


class _Scorer:
    """F1 as the mean over kinds of error, or a long untranslated sentence would drown a number."""

    def __init__(self, examples: Sequence[Example], tagged: Sequence[Tagged]) -> None:
        self._texts, self._tagged = [one.text for one in examples], tagged
        self._known = labels(self._texts, [one.annotation for one in examples])
        kinds = np.repeat([one.kind for one in examples], list(map(len, self._texts)))
        self._groups = [kinds == kind for kind in sorted(set(kinds) - {"sound"})]

    def __bool__(self) -> bool:
        return bool(self._known.any())

    def f1(self, bias: list[float]) -> float:
        found = labels(self._texts, [one.decode(np.array(bias)) for one in self._tagged])
        return fmean([agreement(self._known[own], found[own]).f1 for own in self._groups] or [0])
