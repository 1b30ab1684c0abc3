"""Evaluates an annotator on held-out data during training, and chooses its checkpoint."""

from collections.abc import Sequence
from math import ceil
from random import Random
from statistics import fmean
from typing import Any

from comet.models import XCOMETMetric

from mtcore.annotator.examples import RATED, Example, ExampleSet
from mtcore.annotator.model import autocast, predict_in_batches
from mtcore.annotator.sampling import probe_examples
from mtcore.annotator.thresholds import ThresholdScorer, tune_bias
from mtcore.core.segments import Annotation
from mtcore.reporting.events import Check, Sample, Samples
from mtcore.reporting.reporter import Reporter

_CHECKS_PER_RUN = 6
_MAX_RATED_CHARACTERS = 100_000  # in one check
_ERRORS_PER_TYPE = 25
_MAX_SAMPLES_SHOWN = 20


class AnnotatorValidator:
    """Keeps the step with the best held-out F1, and the thresholds that were tuned at that step."""

    def __init__(
        self, model: XCOMETMetric, held_out: ExampleSet, use_references: bool, reporter: Reporter
    ) -> None:
        self._model = model
        self._use_references = use_references
        self._reporter = reporter
        characters = sum(len(example.text) for example in held_out.rated)
        count = (
            len(held_out.rated) * _MAX_RATED_CHARACTERS // max(characters, _MAX_RATED_CHARACTERS)
        )
        self._rated = Random(0).sample(held_out.rated, count)
        self._synthetic = probe_examples(held_out.clean, _ERRORS_PER_TYPE, seed=0)
        self.kept_step = 0
        self.bias = [0.0] * 4  # for each label
        self._best_f1 = -1.0

    def state_dict(self) -> dict[str, Any]:
        return {"kept_step": self.kept_step, "score": self._best_f1, "bias": self.bias}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.kept_step = state["kept_step"]
        self._best_f1 = state["score"]
        self.bias = state["bias"]

    def is_due(self, step: int, total_steps: int) -> bool:
        checks = range(1, _CHECKS_PER_RUN + 1)
        return step in {ceil(total_steps * check / _CHECKS_PER_RUN) for check in checks}

    def check(self, step: int) -> None:
        examples = self._rated + self._synthetic
        if not examples:
            self.kept_step = step
            return
        inputs = [
            example.to_input(with_reference=self._use_references and example.category == RATED)
            for example in examples
        ]
        with autocast(self._model):
            logits = predict_in_batches(self._model, inputs)
        rated = ThresholdScorer(self._rated, logits[: len(self._rated)])
        synthetic = ThresholdScorer(self._synthetic, logits[len(self._rated) :])
        bias = tune_bias(rated, synthetic)
        f1_scores = {
            name: scorer.score(bias).f1
            for name, scorer in (("span_f1", rated), ("planted_f1", synthetic))
            if scorer.has_errors
        }
        mean_f1 = fmean(f1_scores.values()) if f1_scores else 0.0

        stride = ceil(len(examples) / _MAX_SAMPLES_SHOWN)
        shown = examples[::stride]
        if not self.kept_step:  # step 0 shows the gold errors, in place of a base model's output
            self._emit_samples(0, shown, [example.annotation for example in shown])
        if mean_f1 >= self._best_f1:
            self.kept_step = step
            self._best_f1 = mean_f1
            self.bias = bias
        self._reporter.emit(
            Check(step=step, metric=None, values=f1_scores, faults=[], kept=self.kept_step == step)
        )
        predictions = [span_logits.decode(bias) for span_logits in logits[::stride]]
        self._emit_samples(step, shown, predictions)

    def _emit_samples(
        self, step: int, examples: Sequence[Example], annotations: Sequence[Annotation]
    ) -> None:
        samples = [
            Sample.from_segment(
                example.segment, label="held-out", text=example.text, annotation=annotation
            )
            for example, annotation in zip(examples, annotations, strict=True)
        ]
        self._reporter.emit(Samples(type="held_out", step=step, span_metric=None, samples=samples))
