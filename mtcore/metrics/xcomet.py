"""xCOMET, which gives both a sentence score and error spans.

The scores use COMET's own rule for spans, so that they are comparable with published scores. That
rule drops a span that includes the end token, and gives a span the severity of its first subword.
`annotate` decodes the same probabilities without those two faults.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from mtcore.core.inline_codes import INLINE_CODE, remove_inline_codes
from mtcore.core.options import Options
from mtcore.core.segments import Annotation, Omission, Segment
from mtcore.core.text import map_offsets
from mtcore.metrics.comet_base import CometMetric, encode_batch
from mtcore.metrics.neural import MetricInput, OptionalReferenceOptions, model_field
from mtcore.metrics.xcomet_spans import predict_span_logits
from mtcore.runtime.hub import ModelName


class XCometOptions(OptionalReferenceOptions):
    model: ModelName = model_field("Unbabel/XCOMET-XL")


class XComet(CometMetric):
    name = "xcomet"
    title = "xCOMET"
    licence = "CC-BY-NC-SA-4.0"
    needs_reference = False
    options_name = "xcomet"
    options_class: ClassVar[type[Options]] = XCometOptions
    class_identifiers = ("xcomet_metric",)

    def annotate(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[Annotation]:
        annotations = self.run_in_batches(self._annotate_batch, self.build_inputs(segments, texts))
        # The model labels only the translation's subwords, so it finds no error in an empty one.
        return [
            _with_inline_codes(annotation, text) if text.strip() else _everything_omitted(segment)
            for segment, text, annotation in zip(segments, texts, annotations, strict=True)
        ]

    def _annotate_batch(self, batch: list[MetricInput]) -> list[Annotation]:
        return [span_logits.decode() for span_logits in predict_span_logits(self.model, batch)]


class XCometMqm(XComet):
    """The part of xCOMET's score that comes from its error spans."""

    name = "xcomet_mqm"
    title = "xCOMET-MQM"

    def predict(self, batch: list[MetricInput]) -> list[float]:
        return self.model.predict_step(encode_batch(self.model, batch)).metadata.mqm_scores.tolist()


def _with_inline_codes(annotation: Annotation, text: str) -> Annotation:
    """The model read the text without its inline codes, so its offsets must be moved."""
    plain = remove_inline_codes(text)
    if plain == text:
        return annotation
    # Hide the codes, so that none of their characters is matched with the text.
    hidden = INLINE_CODE.sub(lambda code: "\0" * len(code[0]), text)
    unscored_from = annotation.unscored_from or 0
    offsets = [(span.start, span.end) for span in annotation.spans]
    *moved, (unscored_from, _) = map_offsets(
        plain, hidden, [*offsets, (unscored_from, unscored_from)]
    )
    return Annotation(
        tuple(
            replace(span, start=start, end=end)
            for span, (start, end) in zip(annotation.spans, moved, strict=True)
        ),
        unscored_from=None if annotation.unscored_from is None else unscored_from,
    )


def _everything_omitted(segment: Segment) -> Annotation:
    return Annotation(omissions=(Omission(0, segment.reference or segment.source, "critical"),))
