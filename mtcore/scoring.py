"""What the stages of any run share: its spec, data, metrics, cache and reporter."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from mtcore.data.corpus import Corpus
from mtcore.errors import InputError
from mtcore.metrics import METRICS, SPAN_METRICS, options_of
from mtcore.metrics.base import Metric, SpanMetric
from mtcore.metrics.neural import ModelOptions, NeuralMetric
from mtcore.pins import Pins
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.segments import Annotation, Segment
from mtcore.spec import DataUse, Spec
from mtcore.store import Store

T = TypeVar("T")
Advance = Callable[[int], None]


class Scoring:
    def __init__(
        self, spec: Spec, pins: Pins, folder: RunFolder, store: Store, reporter: Reporter
    ) -> None:
        self.spec, self.pins, self.folder, self.store = spec, pins, folder, store
        self.reporter = reporter
        self._metrics: dict[str, Metric] = {}

    def metric(self, name: str) -> Metric:
        if name not in self._metrics:
            kind, options = METRICS[name], options_of(name, self.spec.metric_options)
            if issubclass(kind, NeuralMetric) and isinstance(options, ModelOptions):
                self._metrics[name] = kind(options, self.pins.models[options.model])
            else:
                self._metrics[name] = kind()
        return self._metrics[name]

    def load_metrics(self) -> None:
        """One that cannot load must fail the run before any other work is done."""
        for metric in map(self.metric, self.spec.metric_names()):
            if isinstance(metric, NeuralMetric):
                with self.reporter.stage(f"Load {metric.title}"):
                    metric.model  # noqa: B018

    def metric_key(self, name: str) -> Any:
        """What a metric's scores depend on, for the cache."""
        metric = self.metric(name)
        if isinstance(metric, NeuralMetric):
            return [name, metric.options, metric.pin.revision]
        return name

    def stage(
        self,
        name: str,
        items: Sequence[Any],
        inputs: list[Any],
        kind: type[T],
        build: Callable[[Sequence[Any], int, Advance], list[T]],
        size: int = 1024,
    ) -> list[T]:
        """A result for each item, built and cached in numbered parts, so that a crash loses one."""
        results: list[T] = []
        with self.reporter.stage(name, len(items)) as progress:
            progress.cached = True
            for number, start in enumerate(range(0, len(items), size)):
                part = items[start : start + size]
                work = partial(build, part, number, progress.advance)
                found, cached = self.stage_store.fetch([inputs, part, number], list[kind], work)  # type: ignore[valid-type]
                progress.advance(len(part) * cached)
                progress.cached &= cached
                results += found
        return results

    @property
    def stage_store(self) -> Store:
        return self.store

    def corpus(self, use: DataUse) -> Corpus:
        pin = self.pins.corpora[use.field]
        corpus = Corpus(pin.path)
        if corpus.digest != pin.digest:
            raise InputError(f"the data of {use.field} has changed since the run was launched")
        return corpus

    def segments(self, use: DataUse) -> list[Segment]:
        """All of a test or dev set, in the direction as the spec spells it."""
        return [Segment(row.source, row.references, use.direction) for row in self.corpus(use)]

    def span_metric(self, segments: Sequence[Segment]) -> str | None:
        """The metric that marks errors in translations of these, if any can."""
        names = [name for name in self.spec.metric_names() if name in SPAN_METRICS]
        usable = (name for name in [*names, "reference_spans"] if can_score(name, segments))
        return next(usable, None)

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
