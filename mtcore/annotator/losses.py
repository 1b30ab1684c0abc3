"""The annotator's training loss, which is the sum of three parts.

- The span loss is the cross-entropy of each subword's label: correct, minor, major or critical.
- The matching loss is an auxiliary task: to predict which words the reference does not have. Raters
  mark few words and often disagree. This task has an exact label for every word, and teaches the
  model to compare the translation with the reference.
- The score loss is the squared error of the sentence score.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from comet.models import XCOMETMetric
from torch import Tensor
from torch.nn import functional

from mtcore.annotator.agreement import character_labels
from mtcore.annotator.examples import Example
from mtcore.annotator.model import autocast, input_lengths
from mtcore.core.segments import Annotation
from mtcore.metrics.comet_base import encode_batch
from mtcore.metrics.xcomet_spans import InputMode
from mtcore.runtime.batching import batches_by_length
from mtcore.runtime.hardware import hardware, to_device

_LOSS_NAMES = "span_loss", "matching_loss", "score_loss"
_MATCHING_WEIGHT = 0.5
_IGNORE_INDEX = -1


def accumulate_gradients(
    model: XCOMETMetric, batch: Sequence[Example], modes: Sequence[InputMode]
) -> dict[str, float]:
    """Run the forward and backward passes in micro-batches. Returns the losses, for logging."""
    inputs = [
        example.to_input(with_reference=mode != InputMode.SOURCE)
        for example, mode in zip(batch, modes, strict=True)
    ]
    texts = [metric_input.text for metric_input in inputs]
    subword_count = sum(map(len, model.encoder.tokenizer(texts, verbose=False).input_ids))
    divisors = [subword_count, subword_count / _MATCHING_WEIGHT, len(batch)]
    lengths = input_lengths(model, inputs)
    totals = torch.zeros(len(_LOSS_NAMES), device=model.device)
    model.train()
    with autocast(model):
        for mode in sorted(set(modes)):
            mode_indices = [index for index in range(len(batch)) if modes[index] == mode]
            mode_lengths = [lengths[index] for index in mode_indices]
            for positions in batches_by_length(
                mode_lengths, hardware().batch_tokens, hardware().batch_overhead
            ):
                micro_batch = [mode_indices[position] for position in positions]
                encoded = encode_batch(model, [inputs[index] for index in micro_batch])[mode]
                sums = _summed_losses(model, [batch[index] for index in micro_batch], encoded)
                losses = sums / to_device(divisors, model.device)
                losses.sum().backward()
                totals += losses.detach()
    stats = dict(zip(_LOSS_NAMES, totals.tolist(), strict=True))
    return {"loss": sum(stats.values()), **stats}


def _summed_losses(
    model: XCOMETMetric, examples: Sequence[Example], encoded: Mapping[str, Any]
) -> Tensor:
    """The three losses of one micro-batch, as sums, in the order of `_LOSS_NAMES`."""
    # COMET does not return its hidden states, so a hook takes them from the span head's input.
    span_head_inputs: list[Tensor] = []
    with model.hidden2tag.register_forward_pre_hook(lambda _, args: span_head_inputs.extend(args)):
        output = model(**encoded)
    hidden_states = span_head_inputs[0]  # (batch, subwords, hidden)
    texts = [example.text for example in examples]
    width = output.logits.shape[1]

    def padded_labels(annotations: list[Annotation | None]) -> Tensor:
        rows = map(_subword_labels, texts, annotations, encoded["mt_offsets"])
        return to_device([(row + [_IGNORE_INDEX] * width)[:width] for row in rows], model.device)

    span_labels = padded_labels([example.annotation for example in examples])
    matching_labels = padded_labels([example.words_not_in_reference for example in examples])
    span_loss = functional.cross_entropy(
        output.logits.float().transpose(1, 2),
        span_labels,
        ignore_index=_IGNORE_INDEX,
        reduction="sum",
    )
    matching_loss = functional.binary_cross_entropy_with_logits(
        model.matching(hidden_states)[..., 0].float(),
        (matching_labels > 0).float(),
        weight=(matching_labels != _IGNORE_INDEX).float(),
        reduction="sum",
    )
    gold_scores = to_device([example.score for example in examples], model.device, span_loss.dtype)
    score_loss = (output.score.float() - gold_scores).square().sum()
    return torch.stack([span_loss, matching_loss, score_loss])


def _subword_labels(
    text: str, annotation: Annotation | None, offsets: Sequence[tuple[int, int]]
) -> list[int]:
    """Each subword gets the worst label of its characters. No annotation gives no labels.

    Special tokens are labelled correct, because COMET drops a span that includes the end token.
    """
    if annotation is None:
        return []
    labels = character_labels([text], [annotation]).tolist()
    return [
        max((labels[i] for i in range(start, end) if not text[i].isspace()), default=0)
        for start, end in offsets
    ]
