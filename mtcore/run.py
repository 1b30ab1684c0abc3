"""What the stages of one run share: its spec, model, metrics, data and cache."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mtcore import hub
from mtcore.data.corpus import Corpus
from mtcore.errors import InputError
from mtcore.events import Sample, Samples
from mtcore.metrics import METRICS, SPAN_METRICS, options_of
from mtcore.metrics.base import Metric, SpanMetric
from mtcore.metrics.neural import ModelOptions, NeuralMetric
from mtcore.pins import Pins
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.segments import Annotation, Segment
from mtcore.spec import DataUse, RunSpec
from mtcore.store import Store

if TYPE_CHECKING:
    from mtcore.policy.policy import Policy

T = TypeVar("T")
Advance = Callable[[int], None]


class Run:
    def __init__(
        self, spec: RunSpec, pins: Pins, folder: RunFolder, store: Store, reporter: Reporter
    ) -> None:
        self.spec, self.pins, self.folder, self.store = spec, pins, folder, store
        self.reporter = reporter
        self.trained = False  # the policy is no longer the pinned model
        self._metrics: dict[str, Metric] = {}

    @cached_property
    def model_folder(self) -> Path:
        return hub.download(self.pins.models[self.spec.model])

    @cached_property
    def policy(self) -> "Policy":
        from mtcore.policy.loading import load_policy

        return load_policy(self.model_folder, self.spec)

    def restore_base(self) -> None:
        del self.policy
        self.trained = False

    def metric(self, name: str) -> Metric:
        if name not in self._metrics:
            kind, options = METRICS[name], options_of(name, self.spec.metric_options)
            if issubclass(kind, NeuralMetric) and isinstance(options, ModelOptions):
                self._metrics[name] = kind(options, self.pins.models[options.model])
            else:
                self._metrics[name] = kind()
        return self._metrics[name]

    def metric_key(self, name: str) -> Any:
        """What a metric's scores depend on, for the cache."""
        metric = self.metric(name)
        return (
            [name, metric.options, metric.pin.revision]
            if isinstance(metric, NeuralMetric)
            else name
        )

    def policy_key(self) -> Any:
        """What the policy's output depends on, for the cache; None once it has been trained."""
        if self.trained:
            return None
        family = self.policy.family
        revision = self.pins.models[self.spec.model].revision
        return [
            revision,
            family.prompt,
            family.demonstrations,
            self.spec.max_length,
            self.policy.engine,
        ]

    def stage(
        self, name: str, total: int, inputs: list[Any], kind: type[T], build: Callable[[Advance], T]
    ) -> T:
        """Report a stage, and take its result from the cache unless an input is None."""
        with self.reporter.stage(name, total) as progress:
            if any(part is None for part in inputs):
                return build(progress.advance)
            value, progress.cached = self.store.fetch(inputs, kind, lambda: build(progress.advance))
            return value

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
        return (
            metric.annotate(segments, texts)
            if isinstance(metric, SpanMetric)
            else [None] * len(texts)
        )

    def show(self, step: int, shown: Sequence[tuple[Segment, str, str, float | None]]) -> None:
        """Send translations, each with its label and score, to be seen with their errors marked."""
        segments = [segment for segment, *_ in shown]
        annotations = self.annotate(segments, [text for _, text, *_ in shown])
        samples = [
            Sample.of(segment, text=text, label=label, score=score, annotation=annotation)
            for (segment, text, label, score), annotation in zip(shown, annotations, strict=True)
        ]
        self.reporter.emit(
            Samples(step=step, span_metric=self.span_metric(segments), samples=samples)
        )


def can_score(metric: str, segments: Sequence[Segment]) -> bool:
    return not METRICS[metric].needs_reference or all(segment.references for segment in segments)
