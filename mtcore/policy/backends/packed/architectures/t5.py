"""T5 and mT5, on packed tokens."""

from collections.abc import Iterator

from torch import Tensor

from mtcore.policy.backends.packed.architectures.base import PackedArchitecture, Submodule
from mtcore.policy.backends.packed.attention import CrossAttention, PositionBias, SelfAttention

_ATTENTION_SCALE = 1.0  # T5 does not divide its attention scores by the square root of head_dim


class T5(PackedArchitecture):
    def encode(
        self, input_ids: Tensor, position_ids: Tensor, self_attention: SelfAttention
    ) -> Iterator[tuple[Tensor, Tensor]]:
        hidden_states = self._run_stack(self.model.encoder, input_ids, self_attention)
        for block in self.model.decoder.block:
            attention = block.layer[1].EncDecAttention
            key = self._split_heads(attention.k(hidden_states))
            value = self._split_heads(attention.v(hidden_states))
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
            self.model.decoder, input_ids, self_attention, cross_attention
        )[output_indices]
        if getattr(self.model.config, "scale_decoder_outputs", False):  # mT5 never scales
            hidden_states = hidden_states * self.model.config.d_model**-0.5
        return self.model.lm_head(hidden_states), hidden_states

    def position_bias(self, is_decoder: bool) -> PositionBias:
        config = self.model.config
        stack = self.model.decoder if is_decoder else self.model.encoder
        attention = stack.block[0].layer[0].SelfAttention  # all layers use the first one's bias

        def bias(relative_positions: Tensor) -> Tensor:
            buckets = attention._relative_position_bucket(
                relative_positions,
                bidirectional=not is_decoder,
                num_buckets=config.relative_attention_num_buckets,
                max_distance=config.relative_attention_max_distance,
            )
            return attention.relative_attention_bias(buckets).T

        return bias

    def _run_stack(
        self,
        stack: Submodule,
        input_ids: Tensor,
        self_attention: SelfAttention,
        cross_attention: CrossAttention | None = None,
    ) -> Tensor:
        """Runs the encoder or the decoder."""
        dropout = self.dropout_rate(self.model.config.dropout_rate)

        def layer_forward(layer_index: int, block: Submodule, hidden_states: Tensor) -> Tensor:
            sublayer = block.layer[0]
            attention = sublayer.SelfAttention
            normed = sublayer.layer_norm(hidden_states)
            query = self._split_heads(attention.q(normed))
            key = self._split_heads(attention.k(normed))
            value = self._split_heads(attention.v(normed))
            output = self_attention(layer_index, query, key, value, _ATTENTION_SCALE, dropout)
            hidden_states = hidden_states + self.dropout(attention.o(output.flatten(1)), dropout)

            if cross_attention:
                sublayer = block.layer[1]
                attention = sublayer.EncDecAttention
                query = self._split_heads(attention.q(sublayer.layer_norm(hidden_states)))
                output = cross_attention(layer_index, query, _ATTENTION_SCALE, dropout)
                output = attention.o(output.flatten(1))
                hidden_states = hidden_states + self.dropout(output, dropout)

            feed_forward = block.layer[-1]  # it includes its layer norm and residual connection
            return feed_forward(hidden_states)

        hidden_states = self.dropout(stack.embed_tokens(input_ids), dropout)
        hidden_states = self.run_layers(stack.block, layer_forward, hidden_states)
        return self.dropout(stack.final_layer_norm(hidden_states), dropout)

    def _split_heads(self, states: Tensor) -> Tensor:
        """From (tokens, heads * head_dim) to (tokens, heads, head_dim)."""
        return states.view(len(states), self.model.config.num_heads, -1)
