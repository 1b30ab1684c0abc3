"""A run that scores translations: its metrics, loaded as they are wanted."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from mtcore.languages import same_language
from mtcore.metrics import METRICS, SPAN_METRICS, options_of
from mtcore.metrics.annotator import Annotator
from mtcore.metrics.base import Metric, SpanMetric
from mtcore.metrics.neural import ModelOptions, NeuralMetric
from mtcore.segments import Annotation, Segment
from mtcore.spec import ScoringSpec
from mtcore.stages import Stages


class Scoring(Stages):
    spec: ScoringSpec

    @cached_property
    def _metrics(self) -> dict[str, Metric]:
        return {}

    def metric(self, name: str) -> Metric:
        if name not in self._metrics:
            kind, options = METRICS[name], options_of(name, self.spec.metric_options)
            if issubclass(kind, NeuralMetric) and isinstance(options, ModelOptions):
                always_fp32 = getattr(self.spec, "precision", None) == "fp32"
                self._metrics[name] = kind(options, self.pins.models[options.model], always_fp32)
            else:
                self._metrics[name] = kind()
        return self._metrics[name]

    def load_metrics(self) -> None:
        """One that cannot load must fail the run before any other work is done."""
        for metric in map(self.metric, self.spec.metric_names()):
            if isinstance(metric, NeuralMetric):
                with self.reporter.stage(f"Load {metric.title}"):
                    metric.model  # noqa: B018
            if isinstance(metric, Annotator):
                learnt = metric.about.source_lang, metric.about.target_lang
                if not all(map(same_language, learnt, self.spec.direction)):
                    self.reporter.warn(f"{metric.own_name} was trained on {' → '.join(learnt)}.")

    def metric_key(self, name: str) -> Any:
        """What a metric's scores depend on, for the cache."""
        metric = self.metric(name)
        if isinstance(metric, NeuralMetric):
            return [name, metric.options, metric.pin.revision, metric.precision]
        return name

    def span_metric(self, segments: Sequence[Segment]) -> str | None:
        """The metric that marks errors in translations of these, if any can."""
        names = [name for name in self.spec.metric_names() if name in SPAN_METRICS]
        usable = (name for name in [*names, "reference_spans"] if can_score(name, segments))
        return next(usable, None)

    def marked_by(self, name: str | None) -> dict[str, Any]:
        return {"span_metric": name, "span_model": name and self.metric(name).own_name}

    def annotate(
        self, segments: Sequence[Segment], texts: Sequence[str]
    ) -> Sequence[Annotation | None]:
        name = self.span_metric(segments)
        metric = self.metric(name) if name else None
        if isinstance(metric, SpanMetric):
            return metric.annotate(segments, texts)
        return [None] * len(texts)


def can_score(metric: str, segments: Sequence[Segment]) -> bool:
    return not METRICS[metric].needs_reference or all(segment.references for segment in segments)
