"""Reads from a model's attention which source tokens each token of a translation comes from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os.path import commonprefix
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel

from mtcore.core.languages import Direction
from mtcore.core.segments import Hypothesis, Segment
from mtcore.core.text import map_offsets
from mtcore.policy.backends.padded import PaddedNetwork
from mtcore.policy.policy import Policy
from mtcore.processing.word_alignment import Attention, Spans, overlap
from mtcore.runtime.batching import map_in_batches

_MAX_WEIGHTS = 2**26  # attention weights in one batch, over all layers and heads
_HEADS_USED = 4
# Words that stay the same in many languages.
_PROBE_WORDS = ["Berlin", "Maria", "Toyota", "1984", "Internet", "Peter", "Kenya", "Radio", "Hotel"]
_PROBE_COUNT = 4


class _Heads(NamedTuple):
    """The attention of every head, from one translation to its source.

    Each head appears twice: at the position that predicts a token, and at the one that reads it.
    """

    weights: Tensor  # (2, heads of all layers, target tokens, source tokens)
    source_offsets: Spans
    target_offsets: Spans


@torch.no_grad()
def source_attention(
    policy: Policy, segments: Sequence[Segment], hypotheses: Sequence[Hypothesis]
) -> list[Attention | None]:
    """None for a model that has no attention, such as a recurrent one."""
    config = policy.model.config.get_text_config(decoder=True)
    if not segments or not hasattr(config, "num_attention_heads"):
        return [None] * len(segments)
    network = PaddedNetwork(policy.model, policy.network.bf16)
    pairs = list(zip(segments, hypotheses, strict=True))
    lengths = [len(policy.prompt(segment).ids) + len(output.ids) for segment, output in pairs]
    max_weights_per_head = _MAX_WEIGHTS // (config.num_hidden_layers * config.num_attention_heads)

    def attend(indices: list[int]) -> list[Attention | None]:
        batch = _attend(policy, network, [pairs[index] for index in indices])
        return [heads and _mix(heads, head_weights) for heads in batch]

    with policy.network.inference(), _eager_attention(network.unwrapped_model):
        head_weights = _find_alignment_heads(policy, network, segments[0].direction)
        return map_in_batches(attend, [length**2 for length in lengths], max_weights_per_head)


def _find_alignment_heads(policy: Policy, network: PaddedNetwork, direction: Direction) -> Tensor:
    """A weight for each head, of shape (2, heads).

    Only a few heads align words, and which ones differs between models. So the model reads shuffled
    lists of names, whose alignment is known, and the heads that follow it best are chosen.
    """
    rng = np.random.default_rng(0)
    sources, targets = (
        [", ".join(rng.permutation(_PROBE_WORDS)) for _ in range(_PROBE_COUNT)] for _ in range(2)
    )
    batch = [
        (Segment(source, (), direction), policy.hypothesis(policy.family.target_ids(target)))
        for source, target in zip(sources, targets, strict=True)
    ]

    def word_spans(text: str) -> Spans:
        return [(text.index(word), text.index(word) + len(word)) for word in _PROBE_WORDS]

    scores = torch.zeros(1, 1, device=network.device)
    probes = zip(_attend(policy, network, batch), batch, targets, strict=True)
    for heads, (segment, hypothesis), target in probes:
        if heads:
            target_offsets = map_offsets(hypothesis.text, target, heads.target_offsets)
            is_aligned = overlap(word_spans(target), target_offsets).T @ overlap(
                word_spans(segment.source), heads.source_offsets
            )
            scores = scores + (heads.weights * network.tensor(is_aligned > 0)).sum((2, 3))
    threshold = scores.topk(min(_HEADS_USED, scores.shape[1])).values[:, -1:]
    chosen = scores * (scores >= threshold)
    return chosen / (2 * chosen.sum(1, keepdim=True)).clamp(min=1e-30)


def _mix(heads: _Heads, head_weights: Tensor) -> Attention:
    weights = (heads.weights * head_weights[:, :, None, None]).sum((0, 1))
    return Attention(weights.cpu().numpy(), heads.source_offsets, heads.target_offsets)


def _attend(
    policy: Policy, network: PaddedNetwork, batch: list[tuple[Segment, Hypothesis]]
) -> Iterator[_Heads | None]:
    prompts = [policy.prompt(segment) for segment, _ in batch]
    # The last token is not read, because a cut-off translation has used all the positions.
    input_ids, attention_mask = network.pad(
        [
            [*prompt.decoder_input_ids, *hypothesis.ids[:-1]]
            for prompt, (_, hypothesis) in zip(prompts, batch, strict=True)
        ]
    )
    inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
    if network.has_encoder:
        encoder_states, encoder_mask = network.encode(prompts)
        inputs = {
            "encoder_outputs": network.as_encoder_output(encoder_states),
            "attention_mask": encoder_mask,
            "decoder_input_ids": input_ids,
        }
    output, _ = network.forward(
        lambda states: states[:, 0], **inputs, use_cache=False, output_attentions=True
    )
    layers = output.get("cross_attentions" if network.has_encoder else "attentions") or ()
    layers = [layer for layer in layers if layer is not None]
    for row, (prompt, (segment, hypothesis)) in enumerate(zip(prompts, batch, strict=True)):
        source = _source_positions(policy, segment)
        if not layers or source.start >= source.stop:
            yield None
            continue
        first = len(prompt.decoder_input_ids) - 1  # the position that predicts the first token
        queries = slice(first, first + len(hypothesis.ids))
        weights = torch.cat([layer[row, :, queries, source] for layer in layers]).float()
        decoded = policy.family.source_detokenizer.decode_with_offsets(prompt.ids[source])
        yield _Heads(
            torch.stack([weights, functional.pad(weights[:, 1:], (0, 0, 0, 1))]),
            map_offsets(decoded.text, segment.source, decoded.offsets),
            policy.decode_with_offsets(hypothesis.ids).offsets,
        )


def _source_positions(policy: Policy, segment: Segment) -> slice:
    """The part of the prompt that differs from the prompt of an empty source."""
    ids = policy.prompt(segment).ids
    frame = policy.prompt(Segment("", (), segment.direction)).ids
    start = len(commonprefix([ids, frame]))  # noqa: RUF071
    suffix = commonprefix([ids[start:][::-1], frame[start:][::-1]])  # noqa: RUF071
    return slice(start, len(ids) - len(suffix))


@contextmanager
def _eager_attention(model: PreTrainedModel) -> Iterator[None]:
    """Fused attention kernels do not return their weights."""
    implementation = model.config._attn_implementation
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(implementation)
