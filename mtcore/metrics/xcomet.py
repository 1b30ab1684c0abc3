"""xCOMET. Its scores follow COMET's own span rule, so that they compare with published ones.

That rule drops a span that is still open at the end, and grades a span by its first subword.
`annotate` decodes the same probabilities without those faults.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from mtcore.core.options import Options
from mtcore.core.segments import SEVERITIES, Annotation, Omission, Segment, Span
from mtcore.metrics.comet_base import CometMetric, inputs_of
from mtcore.metrics.neural import ReferenceOptional, Row, model_field
from mtcore.runtime.hub import ModelName


class XCometOptions(ReferenceOptional):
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
        found = self.batched(self._annotate, self.rows(segments, texts))
        # Only the translation is tagged, so an empty one would otherwise be faultless.
        return [
            annotation
            if text.strip()
            else Annotation(
                omissions=(Omission(0, segment.reference or segment.source, "critical"),)
            )
            for segment, text, annotation in zip(segments, texts, found, strict=True)
        ]

    def _annotate(self, rows: list[Row]) -> list[Annotation]:
        return [tagged.decode() for tagged in tag(self.model, rows)]


class XCometMqm(XComet):
    name = "xcomet_mqm"
    title = "xCOMET-MQM"

    def predict(self, rows: list[Row]) -> list[float]:
        return self.model.predict_step(inputs_of(self.model, rows)).metadata.mqm_scores.tolist()


@dataclass(frozen=True)
class Tagged:
    """What the model makes of one translation, before any decision."""

    text: str
    offsets: Sequence[tuple[int, int]]
    logits: np.ndarray  # (passes, subwords, labels)
    weights: list[float]  # of the passes
    limit: int

    @property
    def from_source(self) -> "Tagged":
        """As it would be with no reference."""
        return replace(self, logits=self.logits[:1], weights=[1])

    def decode(self, bias: Any = 0) -> Annotation:
        shifted = self.logits + bias
        scaled = np.exp(shifted - shifted.max(-1, keepdims=True))
        mixed = np.tensordot(self.weights, scaled / scaled.sum(-1, keepdims=True), 1)
        return decode_spans(self.text, self.offsets, mixed.tolist(), self.limit)


def tag(model: Any, rows: Sequence[Row]) -> list[Tagged]:
    passes = inputs_of(model, rows)  # with the source; then with the reference; then with both
    offsets = passes[0]["mt_offsets"]
    width, limit = max(map(len, offsets)), model.encoder.max_positions - 2
    weights = model.input_weights_spans.tolist() if len(passes) == 3 else [1]
    logits = np.stack([model(**inputs).logits[:, :width].float().cpu() for inputs in passes], 1)
    return [
        Tagged(row.text, own, found[:, : len(own)], weights, limit)
        for row, own, found in zip(rows, offsets, logits, strict=True)
    ]


def decode_spans(
    text: str,
    offsets: Sequence[tuple[int, int]],
    probabilities: Sequence[Sequence[float]],
    limit: int,
) -> Annotation:
    """Join neighbouring subwords of one severity. Label 0 is correct; then come SEVERITIES."""
    subwords = [
        (max(range(len(row)), key=row.__getitem__), start, end, max(row))
        for (start, end), row in zip(offsets, probabilities, strict=False)
        if text[start:end].strip()  # special tokens and lone word-boundary pieces have no text
    ]
    spans: list[Span] = []
    for label, group in groupby(subwords, key=lambda subword: subword[0]):
        run = list(group)
        # A word-boundary piece can overlap the next subword, and some tokenizers keep the space.
        start, end = max(run[0][1], spans[-1].end if spans else 0), run[-1][2]
        start = end - len(text[start:end].lstrip())
        end = start + len(text[start:end].rstrip())
        if label and start < end:
            spans.append(Span(start, end, SEVERITIES[label - 1], fmean(piece[3] for piece in run)))
    read = max(end for _, end in offsets)
    # Only an input at the limit was cut; a short one may just end in characters that are dropped.
    cut = len(offsets) >= limit and bool(text[read:].strip())
    return Annotation(tuple(spans), unscored_from=read if cut else None)
