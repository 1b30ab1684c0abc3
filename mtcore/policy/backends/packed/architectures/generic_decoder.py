"""Decoder-only models that support transformers' `AttentionInterface`, on packed tokens."""

import sys
from typing import Any

from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from mtcore.policy.backends.base import forward_with_logits_at
from mtcore.policy.backends.packed.architectures.base import PackedArchitecture, Submodule
from mtcore.policy.backends.packed.attention import CrossAttention, SelfAttention

_ATTENTION_IMPLEMENTATION = "packed"


class GenericDecoder(PackedArchitecture):
    """Runs the model's own forward pass, and replaces only its attention function."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        model.config.get_text_config()._attn_implementation = _ATTENTION_IMPLEMENTATION

    def decode(
        self,
        input_ids: Tensor,
        position_ids: Tensor,
        self_attention: SelfAttention,
        cross_attention: CrossAttention | None,
        output_indices: Tensor | slice,
    ) -> tuple[Tensor, Tensor]:
        # The model receives a batch in which each token is a sequence of length 1.
        output, hidden_states = forward_with_logits_at(
            self.model,
            lambda all_states: all_states[output_indices, 0],
            input_ids=input_ids[:, None],
            position_ids=position_ids[:, None],
            # This mask is not used. Because it has four dimensions, the model builds no other.
            attention_mask=input_ids.new_ones(1, 1, 1, 1),
            use_cache=False,
            packed_self_attention=self_attention,  # the model passes it to `_attention_forward`
        )
        return output.logits[0], hidden_states


def _attention_forward(
    module: Submodule,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    packed_self_attention: SelfAttention | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if packed_self_attention is None:  # an ordinary call of the model, such as from `generate`
        if options.get("softcap"):  # only the model's own eager attention applies a soft cap
            attention_forward = sys.modules[type(module).__module__].eager_attention_forward
        else:
            attention_forward = AttentionInterface()["sdpa"]
        return attention_forward(module, query, key, value, attention_mask, **options)
    # The query, key and value have the shape (tokens, heads, 1, head_dim).
    output = packed_self_attention(
        module.layer_idx,
        query[:, :, 0],
        key[:, :, 0],
        value[:, :, 0],
        options["scaling"],
        options.get("dropout", 0.0),
        options.get("sliding_window"),
        options.get("softcap"),
    )
    return output, None


AttentionInterface.register(_ATTENTION_IMPLEMENTATION, _attention_forward)
AttentionMaskInterface.register(_ATTENTION_IMPLEMENTATION, AttentionMaskInterface()["eager"])
