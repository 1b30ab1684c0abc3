"""The registry of metrics."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, create_model

from mtcore.core.options import Options
from mtcore.metrics.base import Measure, Metric, SpanMetric

_METRIC_CLASSES = [
    "mtcore.metrics.bleu:Bleu",
    "mtcore.metrics.chrf:Chrf",
    "mtcore.metrics.ter:Ter",
    "mtcore.metrics.comet:Comet",
    "mtcore.metrics.cometkiwi:CometKiwi",
    "mtcore.metrics.xcomet:XComet",
    "mtcore.metrics.xcomet:XCometMqm",
    "mtcore.metrics.annotator:Annotator",
    "mtcore.metrics.annotator:AnnotatorMqm",
    "mtcore.metrics.bleurt:Bleurt",
    "mtcore.metrics.metricx:MetricX",
    "mtcore.metrics.reference_spans:ReferenceSpans",
]
_REGISTERED: list[type[Metric]] = list(map(resolve_name, _METRIC_CLASSES))
METRICS = {metric.name: metric for metric in _REGISTERED}
# Everything that a result can report: the metrics, and an annotator's agreement with known errors.
MEASURES: dict[str, type[Measure]] = METRICS | {
    name: type(name, (Measure,), {"name": name, "title": title})
    for name, title in {
        "span_f1": "Span F1",
        "span_precision": "Span precision",
        "span_recall": "Span recall",
        "span_f1_no_reference": "Span F1 with no reference",
    }.items()
}
SPAN_METRICS = [metric.name for metric in _REGISTERED if issubclass(metric, SpanMetric)]

if TYPE_CHECKING:
    MetricName = str
    SpanMetricName = str
    MetricOptions = Options
else:
    MetricName = Literal[tuple(METRICS)]
    SpanMetricName = Literal[tuple(SPAN_METRICS)]
    MetricOptions = create_model(
        "MetricOptions",
        __base__=Options,
        **{
            metric.options_name: (metric.options_class, metric.options_class())
            for metric in _REGISTERED
            if metric.options_name
        },
    )


def _check_utility(value: object) -> object:
    """Raise one clear error. Pydantic would report one error for each member of the union."""
    weights = {value: 1} if isinstance(value, str) else value
    if not isinstance(weights, dict) or not weights:
        raise ValueError("give a metric's name, or metrics with weights")
    for name, weight in weights.items():
        if name not in METRICS:
            raise ValueError(f"{name!r} is not one of {', '.join(METRICS)}")
        if type(weight) not in (int, float) or not 0 < weight < float("inf"):
            raise ValueError(f"the weight of {name} must be a number above 0")
    return value


# The utility function of MBR: one metric, or a weighted mix of metrics.
Utility = Annotated[MetricName | dict[MetricName, float], BeforeValidator(_check_utility)]


def options_for_metric(name: str, options: MetricOptions) -> Options | None:
    """The options of the metric with this name, or None if it takes no options."""
    options_name = METRICS[name].options_name
    return getattr(options, options_name) if options_name else None
