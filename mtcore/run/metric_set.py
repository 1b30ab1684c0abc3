"""The metrics of one run. Each is created when it is first used."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mtcore.config.base import RunSpec, ScoringSpec, Spec
from mtcore.config.pins import Pins
from mtcore.core.languages import same_language
from mtcore.core.segments import Annotation, Segment
from mtcore.metrics import METRICS, SPAN_METRICS, MetricOptions, options_for_metric
from mtcore.metrics.annotator import Annotator
from mtcore.metrics.base import Metric, SpanMetric
from mtcore.metrics.neural import ModelOptions, NeuralMetric
from mtcore.processing.integrity import mark_damage
from mtcore.reporting.reporter import Reporter


class MetricSet:
    def __init__(self, spec: Spec, pins: Pins) -> None:
        self._spec, self._pins = spec, pins
        self._options = spec.metric_options if isinstance(spec, ScoringSpec) else MetricOptions()
        self._always_fp32 = isinstance(spec, RunSpec) and spec.precision == "fp32"
        self._metrics: dict[str, Metric] = {}

    def __getitem__(self, name: str) -> Metric:
        if name not in self._metrics:
            metric_class, options = METRICS[name], options_for_metric(name, self._options)
            if issubclass(metric_class, NeuralMetric) and isinstance(options, ModelOptions):
                pin = self._pins.models[options.model]
                self._metrics[name] = metric_class(options, pin, self._always_fp32)
            else:
                self._metrics[name] = metric_class(options)
        return self._metrics[name]

    def load_all(self, reporter: Reporter) -> None:
        """Load every metric now, so that one that cannot load fails the run before other work."""
        for name in self._spec.metric_names():
            metric = self[name]
            if isinstance(metric, NeuralMetric):
                with reporter.stage(f"Load {metric.title}"):
                    metric.model  # noqa: B018
            if isinstance(metric, Annotator):
                languages = metric.metadata.source_lang, metric.metadata.target_lang
                if not all(map(same_language, languages, self._spec.direction)):
                    reporter.warn(f"{metric.model_name} was trained on {' → '.join(languages)}.")

    def span_metric(self, segments: Sequence[Segment]) -> str | None:
        """The name of the metric that marks errors in translations of these segments, if any."""
        names = [name for name in self._spec.metric_names() if name in SPAN_METRICS]
        usable = (name for name in [*names, "reference_spans"] if can_score(name, segments))
        return next(usable, None)

    def span_metric_fields(self, name: str | None) -> dict[str, Any]:
        """The fields with which an event or a summary says what marked its errors."""
        return {"span_metric": name, "span_model": self[name].model_name if name else None}

    def annotate(
        self, segments: Sequence[Segment], texts: Sequence[str]
    ) -> Sequence[Annotation | None]:
        """The errors in each text. A lost tag, placeholder or number is marked without a metric.

        A text has None if no metric can mark it and it has lost nothing.
        """
        name = self.span_metric(segments)
        metric = self[name] if name else None
        if isinstance(metric, SpanMetric):
            return list(map(mark_damage, metric.annotate(segments, texts), segments, texts))
        annotations = map(partial(mark_damage, Annotation(unscored_from=0)), segments, texts)
        return [annotation if annotation.severities else None for annotation in annotations]


def can_score(metric: str, segments: Sequence[Segment]) -> bool:
    return not METRICS[metric].needs_reference or all(segment.references for segment in segments)
