"""Watches held-out sources while an annotator trains, to choose its checkpoint and thresholds.

A threshold is a number added to a label's logit. It is saved inside the model's own bias, so plain
COMET decides exactly as we do.
"""

from collections.abc import Callable, Sequence
from math import ceil
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from mtcore.annotator.agreement import agreement, labels
from mtcore.annotator.examples import Example, Examples, probe_examples
from mtcore.annotator.model import precision, tag_all
from mtcore.core.segments import Annotation
from mtcore.metrics.xcomet import Tagged
from mtcore.reporting.events import Check, Sample, Samples
from mtcore.reporting.reporter import Reporter

_SHIFTS = sorted(np.arange(-2, 4.1, 0.25).tolist(), key=abs)  # a tie goes to the smallest
_MOST_CHARACTERS = 100_000  # of rated translations, in one check
# The best F1 of an unsure model comes from marking half the text, which is of use to nobody.
_MOST_MARKED = 2  # times what the raters marked
_SHOWN = 20


class AnnotatorValidator:
    def __init__(
        self, model: Any, held_out: Examples, references: bool, reporter: Reporter
    ) -> None:
        self._model, self._references, self._reporter = model, references, reporter
        size = sum(len(one.text) for one in held_out.rated)
        count = len(held_out.rated) * _MOST_CHARACTERS // max(size, _MOST_CHARACTERS)
        self._rated = Random(0).sample(held_out.rated, count)
        self._planted = probe_examples(held_out.sound, 25, seed=0)
        self.kept_step, self.score, self.bias = 0, -1.0, [0.0] * 4

    def state_dict(self) -> dict[str, Any]:
        return {"kept_step": self.kept_step, "score": self.score, "bias": self.bias}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def is_due(self, step: int, total_steps: int) -> bool:
        return step in {ceil(total_steps * sixth / 6) for sixth in range(1, 7)}

    def check(self, step: int) -> None:
        examples = self._rated + self._planted
        if not examples:
            self.kept_step = step
            return
        rows = [one.row(self._references and one.kind == "rated") for one in examples]
        with precision(self._model):
            tagged = tag_all(self._model, rows)
        rated, planted = (
            _Scorer(self._rated, tagged[: len(self._rated)]),
            _Scorer(self._planted, tagged[len(self._rated) :]),
        )
        # Raters seldom say critical, so that threshold must suit the planted errors too.
        grave = _best([rated, planted], lambda shift: [0, 0, 0, shift])
        mild = _best([rated or planted], lambda shift: [0, shift, shift, grave])
        bias = [0.0, mild, mild, grave]
        scorers = {"span_f1": rated, "planted_f1": planted}
        values = {name: scorer.score(bias)[1] for name, scorer in scorers.items() if scorer}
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
        # One set of thresholds has to serve with a reference and without.
        pairs = list(zip(examples, tagged, strict=True))
        pairs += [(one, found.from_source) for one, found in pairs if len(found.weights) > 1]
        self._texts, self._tagged = [one.text for one, _ in pairs], [found for _, found in pairs]
        self._known = labels(self._texts, [one.annotation for one, _ in pairs])
        kinds = np.repeat([one.kind for one, _ in pairs], list(map(len, self._texts)))
        self._groups = [kinds == kind for kind in sorted(set(kinds) - {"sound"})]

    def __bool__(self) -> bool:
        return bool(self._known.any())

    def score(self, bias: list[float]) -> tuple[float, float]:
        """First, less than 0 by as much as it marks too much; then the F1."""
        found = labels(self._texts, [one.decode(np.array(bias)) for one in self._tagged])
        room = _MOST_MARKED * np.count_nonzero(self._known) - np.count_nonzero(found)
        each = [agreement(self._known[own], found[own]).f1 for own in self._groups]
        return min(float(room), 0), fmean(each or [0])


def _best(scorers: list[_Scorer], bias_of: Callable[[float], list[float]]) -> float:
    def total(shift: float) -> list[float]:
        scores = [scorer.score(bias_of(shift)) for scorer in scorers if scorer]
        return [sum(part) for part in zip(*scores, strict=True)]

    return max(_SHIFTS, key=total)
