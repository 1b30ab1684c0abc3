"""Models that are built like BART, on packed tokens: Marian, M2M100, NLLB and mBART."""

from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor

from mtcore.policy.backends.packed.architectures.base import PackedArchitecture, Submodule
from mtcore.policy.backends.packed.attention import CrossAttention, SelfAttention


class Bart(PackedArchitecture):
    def encode(
        self, input_ids: Tensor, position_ids: Tensor, self_attention: SelfAttention
    ) -> Iterator[tuple[Tensor, Tensor]]:
        encoder = self.model.model.encoder
        hidden_states = self._run_stack(encoder, input_ids, position_ids, self_attention)
        for layer in self.model.model.decoder.layers:
            attention = layer.encoder_attn
            key = _split_heads(attention.k_proj(hidden_states), attention.head_dim)
            value = _split_heads(attention.v_proj(hidden_states), attention.head_dim)
            yield key, value

    def decode(
        self,
        input_ids: Tensor,
        position_ids: Tensor,
        self_attention: SelfAttention,
        cross_attention: CrossAttention | None,
        output_indices: Tensor | slice,
    ) -> tuple[Tensor, Tensor]:
        hidden_states = self._run_stack(
            self.model.model.decoder, input_ids, position_ids, self_attention, cross_attention
        )[output_indices]
        logits = self.model.lm_head(hidden_states)
        if (bias := getattr(self.model, "final_logits_bias", None)) is not None:
            logits = logits + bias
        return logits, hidden_states

    def _run_stack(
        self,
        stack: Submodule,
        input_ids: Tensor,
        position_ids: Tensor,
        self_attention: SelfAttention,
        cross_attention: CrossAttention | None = None,
    ) -> Tensor:
        """Runs the encoder or the decoder."""
        config = self.model.config
        attention_dropout = self.dropout_rate(config.attention_dropout)
        # Marian normalises after each sublayer. M2M100, NLLB and mBART normalise before it.
        norm_first = hasattr(stack, "layer_norm")

        def residual(
            hidden_states: Tensor, norm: Submodule, sublayer: Callable[[Tensor], Tensor]
        ) -> Tensor:
            if norm_first:
                return hidden_states + self.dropout(sublayer(norm(hidden_states)), config.dropout)
            return norm(hidden_states + self.dropout(sublayer(hidden_states), config.dropout))

        def layer_forward(layer_index: int, layer: Submodule, hidden_states: Tensor) -> Tensor:
            def self_attention_sublayer(states: Tensor) -> Tensor:
                attention = layer.self_attn
                query = _split_heads(attention.q_proj(states), attention.head_dim)
                key = _split_heads(attention.k_proj(states), attention.head_dim)
                value = _split_heads(attention.v_proj(states), attention.head_dim)
                output = self_attention(
                    layer_index, query, key, value, attention.scaling, attention_dropout
                )
                return attention.out_proj(output.flatten(1))

            def cross_attention_sublayer(cross_attention: CrossAttention, states: Tensor) -> Tensor:
                attention = layer.encoder_attn
                query = _split_heads(attention.q_proj(states), attention.head_dim)
                output = cross_attention(layer_index, query, attention.scaling, attention_dropout)
                return attention.out_proj(output.flatten(1))

            def feed_forward(states: Tensor) -> Tensor:
                activations = layer.activation_fn(layer.fc1(states))
                return layer.fc2(self.dropout(activations, config.activation_dropout))

            hidden_states = residual(
                hidden_states, layer.self_attn_layer_norm, self_attention_sublayer
            )
            if cross_attention:
                sublayer = partial(cross_attention_sublayer, cross_attention)
                hidden_states = residual(hidden_states, layer.encoder_attn_layer_norm, sublayer)
            return residual(hidden_states, layer.final_layer_norm, feed_forward)

        hidden_states = self.dropout(_embed(stack, input_ids, position_ids), config.dropout)
        hidden_states = self.run_layers(stack.layers, layer_forward, hidden_states)
        return stack.layer_norm(hidden_states) if norm_first else hidden_states


def _embed(stack: Submodule, input_ids: Tensor, position_ids: Tensor) -> Tensor:
    """The sum of the token and position embeddings."""
    positions = stack.embed_positions
    # M2M100 keeps its sinusoidal table in a buffer that has another name.
    table = positions.weights if hasattr(positions, "weights") else positions.weight
    embeddings = stack.embed_tokens(input_ids) * getattr(stack, "embed_scale", 1)
    embeddings = embeddings + table[position_ids + getattr(positions, "offset", 0)]
    if hasattr(stack, "layernorm_embedding"):
        return stack.layernorm_embedding(embeddings)
    return embeddings


def _split_heads(states: Tensor, head_dim: int) -> Tensor:
    """From (tokens, heads * head_dim) to (tokens, heads, head_dim)."""
    return states.view(len(states), -1, head_dim)
