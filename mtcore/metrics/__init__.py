"""The registry of metrics."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal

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
_ALL: list[type[Metric]] = list(map(resolve_name, _METRIC_CLASSES))
METRICS = {metric.name: metric for metric in _ALL}
# All that a result can be of: the metrics, and an annotator's agreement with known errors.
MEASURES: dict[str, type[Measure]] = METRICS | {
    name: type(name, (Measure,), {"name": name, "title": title})
    for name, title in {
        "span_f1": "Span F1",
        "span_precision": "Span precision",
        "span_recall": "Span recall",
        "span_f1_no_reference": "Span F1 with no reference",
    }.items()
}
SPAN_METRICS = [metric.name for metric in _ALL if issubclass(metric, SpanMetric)]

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
            for metric in _ALL
            if metric.options_name
        },
    )


def _check_utility(value: Any) -> Any:
    """One plain message, where a failed union would give one for each of its members."""
    mix = {value: 1} if isinstance(value, str) else value
    if not isinstance(mix, dict) or not mix:
        raise ValueError("give a metric's name, or metrics with weights")
    for name, weight in mix.items():
        if name not in METRICS:
            raise ValueError(f"{name!r} is not one of {', '.join(METRICS)}")
        if type(weight) not in (int, float) or not 0 < weight < float("inf"):
            raise ValueError(f"the weight of {name} must be a number above 0")
    return value


Utility = Annotated[MetricName | dict[MetricName, float], BeforeValidator(_check_utility)]


def options_of(name: str, options: MetricOptions) -> Options | None:
    key = METRICS[name].options_name
    return getattr(options, key) if key else None
