"""BLOOM, on packed tokens."""

import torch
from torch import Tensor

from mtcore.policy.backends.packed.architectures.base import PackedArchitecture, Submodule
from mtcore.policy.backends.packed.attention import CrossAttention, PositionBias, SelfAttention


class Bloom(PackedArchitecture):
    def decode(
        self,
        input_ids: Tensor,
        position_ids: Tensor,
        self_attention: SelfAttention,
        cross_attention: CrossAttention | None,
        output_indices: Tensor | slice,
    ) -> tuple[Tensor, Tensor]:
        transformer = self.model.transformer
        config = self.model.config
        attention_dropout = self.dropout_rate(config.attention_dropout)
        residual_is_normed = config.apply_residual_connection_post_layernorm

        def layer_forward(layer_index: int, block: Submodule, hidden_states: Tensor) -> Tensor:
            attention = block.self_attention
            normed = block.input_layernorm(hidden_states)
            fused = attention.query_key_value(normed)
            query, key, value = fused.view(len(fused), attention.num_heads, 3, -1).unbind(2)
            output = self_attention(
                layer_index, query, key, value, attention.inv_norm_factor, attention_dropout
            )
            output = attention.dense(output.flatten(1))
            residual = normed if residual_is_normed else hidden_states
            hidden_states = residual + self.dropout(output, config.hidden_dropout)

            normed = block.post_attention_layernorm(hidden_states)
            residual = normed if residual_is_normed else hidden_states
            return block.mlp(normed, residual)

        embeddings = transformer.word_embeddings_layernorm(transformer.word_embeddings(input_ids))
        hidden_states = self.run_layers(transformer.h, layer_forward, embeddings)
        hidden_states = transformer.ln_f(hidden_states[output_indices])
        return self.model.lm_head(hidden_states), hidden_states

    def position_bias(self, is_decoder: bool) -> PositionBias:
        """ALiBi: each head multiplies the relative position by its own slope."""
        # For a sequence of two tokens, the model's bias at position 1 is the slope itself.
        mask = torch.ones(1, 2, device=self.model.device)
        alibi = self.model.transformer.build_alibi_tensor(
            mask, self.model.config.n_head, mask.dtype
        )
        slopes = alibi[:, 0, 1:]  # (heads, 1)
        return lambda relative_positions: slopes * relative_positions
