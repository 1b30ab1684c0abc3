"""Sends examples of a run's translations to its page, with their errors marked."""

from collections.abc import Sequence
from typing import Literal

from mtcore.config.base import RunSpec
from mtcore.core.segments import Segment
from mtcore.reporting.events import Sample, Samples
from mtcore.run.context import RunContext

_HELD_OUT_SHOWN = 20  # the same segments at every check


def show_held_out(
    run: RunContext[RunSpec], step: int, segments: Sequence[Segment], texts: Sequence[str]
) -> None:
    segments, texts = segments[:_HELD_OUT_SHOWN], texts[:_HELD_OUT_SHOWN]
    annotations = run.metrics.annotate(segments, texts)
    samples = [
        Sample.from_segment(segment, label="held-out", text=text, annotation=annotation)
        for segment, text, annotation in zip(segments, texts, annotations, strict=True)
    ]
    emit_samples(run, step, samples, run.metrics.span_metric(segments), "held_out")


def emit_samples(
    run: RunContext[RunSpec],
    step: int,
    samples: list[Sample],
    span_metric: str | None,
    event_type: Literal["samples", "held_out"] = "samples",
) -> None:
    fields = run.metrics.span_metric_fields(span_metric)
    run.reporter.emit(Samples(type=event_type, step=step, samples=samples, **fields))
