"""Predicts a label for each subword with an xCOMET model, and decodes the labels into spans.

Label 0 means correct. Labels 1 to 3 are the SEVERITIES: minor, major and critical.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Self

import numpy as np

from mtcore.core.segments import SEVERITIES, Annotation, Span
from mtcore.metrics.comet_base import encode_batch
from mtcore.metrics.neural import MetricInput

if TYPE_CHECKING:
    from comet.models import XCOMETMetric


class InputMode(IntEnum):
    """What xCOMET reads with the translation. The value is an index into `encode_batch`'s result.

    With a reference, xCOMET makes one forward pass in each mode. Without one, it uses only SOURCE.
    """

    SOURCE = 0
    REFERENCE = 1
    SOURCE_AND_REFERENCE = 2


@dataclass(frozen=True)
class SpanLogits:
    """The model's output for one translation, before it is decoded into spans."""

    text: str
    offsets: Sequence[tuple[int, int]]  # the start and end of each subword in the text
    logits: np.ndarray  # (input modes, subwords, labels)
    mode_weights: list[float]
    max_subwords: int

    @property
    def used_reference(self) -> bool:
        return len(self.mode_weights) > 1

    def without_reference(self) -> Self:
        """The output that the model gives when it has no reference."""
        return replace(self, logits=self.logits[:1], mode_weights=[1])

    def decode(self, bias: Sequence[float] | float = 0) -> Annotation:
        """Add `bias` to each label's logit, average the modes' probabilities, and find spans."""
        logits = self.logits + bias
        exponentials = np.exp(logits - logits.max(-1, keepdims=True))
        probabilities = exponentials / exponentials.sum(-1, keepdims=True)
        averaged = np.tensordot(self.mode_weights, probabilities, 1)
        return decode_spans(self.text, self.offsets, averaged.tolist(), self.max_subwords)


def predict_span_logits(model: XCOMETMetric, batch: Sequence[MetricInput]) -> list[SpanLogits]:
    encoded_by_mode = encode_batch(model, batch)
    batch_offsets = encoded_by_mode[InputMode.SOURCE]["mt_offsets"]
    width = max(map(len, batch_offsets))
    max_subwords = model.encoder.max_positions - 2
    has_reference = len(encoded_by_mode) == len(InputMode)
    mode_weights = model.input_weights_spans.tolist() if has_reference else [1]
    batch_logits = np.stack(  # (batch, input modes, width, labels)
        [model(**encoded).logits[:, :width].float().cpu() for encoded in encoded_by_mode], 1
    )
    return [
        SpanLogits(
            metric_input.text, offsets, logits[:, : len(offsets)], mode_weights, max_subwords
        )
        for metric_input, offsets, logits in zip(batch, batch_offsets, batch_logits, strict=True)
    ]


def decode_spans(
    text: str,
    offsets: Sequence[tuple[int, int]],
    probabilities: Sequence[Sequence[float]],
    max_subwords: int,
) -> Annotation:
    """Give each subword its most probable label, and join neighbours that have the same label."""
    # Special tokens and lone word-boundary pieces have no text, and are skipped.
    subwords = [
        index
        for index, (start, end) in enumerate(offsets[: len(probabilities)])
        if text[start:end].strip()
    ]

    def best_label(subword: int) -> int:
        return probabilities[subword].index(max(probabilities[subword]))

    spans: list[Span] = []
    for label, group in groupby(subwords, key=best_label):
        if not label:
            continue
        neighbours = list(group)
        start, _ = offsets[neighbours[0]]
        _, end = offsets[neighbours[-1]]
        # A word-boundary piece can overlap the next subword, and some tokenizers include the space.
        start = max(start, spans[-1].end if spans else 0)
        start = end - len(text[start:end].lstrip())
        end = start + len(text[start:end].rstrip())
        if start < end:
            confidence = fmean(probabilities[subword][label] for subword in neighbours)
            spans.append(Span(start, end, SEVERITIES[label - 1], confidence))
    scored_end = max(end for _, end in offsets)
    # A shorter input was not truncated, even if the tokenizer dropped its last characters.
    is_truncated = len(offsets) >= max_subwords and bool(text[scored_end:].strip())
    return Annotation(tuple(spans), unscored_from=scored_end if is_truncated else None)
