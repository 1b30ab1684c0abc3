"""Each architecture's own layers, run on tokens that lie end to end, with attention left to us."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from mtcore.policy.backends.base import call_at
from mtcore.policy.backends.packed.attention import Bias

# Later releases of transformers 5 have renamed it.
_IS_CHECKPOINTING = next(
    name
    for name in ("is_activation_checkpointing", "is_gradient_checkpointing")
    if hasattr(PreTrainedModel, name)
)


class Attend(Protocol):
    def __call__(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        drop: float,
        window: int | None = None,
        softcap: float | None = None,
    ) -> Tensor:
        """Self-attention. Each tensor is (tokens, heads, width)."""


Consult = Callable[
    [int, Tensor, float, float], Tensor
]  # cross-attention: layer, query, scale, drop


class Stack(ABC):
    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def decode(
        self, ids: Tensor, positions: Tensor, attend: Attend, consult: Any, wanted: Tensor | slice
    ) -> tuple[Tensor, Tensor]:
        """The logits and the hidden states after the `wanted` tokens."""

    def encode(
        self, ids: Tensor, positions: Tensor, attend: Attend
    ) -> Iterator[tuple[Tensor, ...]]:
        """The keys and values that each decoder layer consults."""
        raise TypeError("this model has no encoder")

    def bias(self, decoder: bool) -> Bias | None:
        return None

    def through(self, layers: Any, apply: Callable[..., Tensor], states: Tensor) -> Tensor:
        recompute = torch.is_grad_enabled() and getattr(self.model, _IS_CHECKPOINTING)
        call = partial(checkpoint, apply, use_reentrant=False) if recompute else apply
        for index, layer in enumerate(layers):
            states = call(index, layer, states)
        return states

    def rate(self, dropout: float) -> float:
        return dropout if self.model.training else 0.0

    def drop(self, states: Tensor, dropout: float) -> Tensor:
        return functional.dropout(states, dropout) if self.rate(dropout) else states


class T5(Stack):
    def encode(
        self, ids: Tensor, positions: Tensor, attend: Attend
    ) -> Iterator[tuple[Tensor, ...]]:
        states = self._run(self.model.encoder, ids, attend, None)
        for block in self.model.decoder.block:
            attention = block.layer[1].EncDecAttention
            yield self._heads(attention.k(states)), self._heads(attention.v(states))

    def decode(
        self, ids: Tensor, positions: Tensor, attend: Attend, consult: Any, wanted: Tensor | slice
    ) -> tuple[Tensor, Tensor]:
        states = self._run(self.model.decoder, ids, attend, consult)[wanted]
        if getattr(self.model.config, "scale_decoder_outputs", False):  # mT5 never scales
            states = states * self.model.config.d_model**-0.5
        return self.model.lm_head(states), states

    def bias(self, decoder: bool) -> Bias:
        stack, config = self.model.decoder if decoder else self.model.encoder, self.model.config
        first = stack.block[0].layer[0].SelfAttention  # all layers share its table
        buckets = (config.relative_attention_num_buckets, config.relative_attention_max_distance)
        return lambda distances: (
            first.relative_attention_bias(
                first._relative_position_bucket(distances, not decoder, *buckets)
            ).T
        )

    def _run(self, stack: Any, ids: Tensor, attend: Attend, consult: Consult | None) -> Tensor:
        rate = self.rate(self.model.config.dropout_rate)

        def apply(index: int, block: Any, states: Tensor) -> Tensor:
            own, normed = block.layer[0].SelfAttention, block.layer[0].layer_norm(states)
            query, key, value = (self._heads(part(normed)) for part in (own.q, own.k, own.v))
            found = attend(index, query, key, value, 1.0, rate)
            states = states + self.drop(own.o(found.flatten(1)), rate)
            if consult:
                cross, normed = block.layer[1].EncDecAttention, block.layer[1].layer_norm(states)
                found = consult(index, self._heads(cross.q(normed)), 1.0, rate)
                states = states + self.drop(cross.o(found.flatten(1)), rate)
            return block.layer[-1](states)

        states = self.through(stack.block, apply, self.drop(stack.embed_tokens(ids), rate))
        return self.drop(stack.final_layer_norm(states), rate)

    def _heads(self, states: Tensor) -> Tensor:
        return states.view(len(states), self.model.config.num_heads, -1)


class Bart(Stack):
    """Marian normalises after each part of a layer; M2M100, NLLB and mBART, before it."""

    def encode(
        self, ids: Tensor, positions: Tensor, attend: Attend
    ) -> Iterator[tuple[Tensor, ...]]:
        states = self._run(self.model.model.encoder, ids, positions, attend, None)
        for layer in self.model.model.decoder.layers:
            cross = layer.encoder_attn
            yield tuple(_heads(cross, part(states)) for part in (cross.k_proj, cross.v_proj))

    def decode(
        self, ids: Tensor, positions: Tensor, attend: Attend, consult: Any, wanted: Tensor | slice
    ) -> tuple[Tensor, Tensor]:
        states = self._run(self.model.model.decoder, ids, positions, attend, consult)[wanted]
        logits, bias = self.model.lm_head(states), getattr(self.model, "final_logits_bias", None)
        return logits if bias is None else logits + bias, states

    def _run(
        self, stack: Any, ids: Tensor, positions: Tensor, attend: Attend, consult: Consult | None
    ) -> Tensor:
        config, norm_first = self.model.config, hasattr(stack, "layer_norm")
        rate = self.rate(config.attention_dropout)

        def add(states: Tensor, norm: Any, part: Callable[[Tensor], Tensor]) -> Tensor:
            if norm_first:
                return states + self.drop(part(norm(states)), config.dropout)
            return norm(states + self.drop(part(states), config.dropout))

        def apply(index: int, layer: Any, states: Tensor) -> Tensor:
            def look_back(states: Tensor) -> Tensor:
                own = layer.self_attn
                q, k, v = (_heads(own, p(states)) for p in (own.q_proj, own.k_proj, own.v_proj))
                return own.out_proj(attend(index, q, k, v, own.scaling, rate).flatten(1))

            def read_source(consult: Consult, states: Tensor) -> Tensor:
                cross = layer.encoder_attn
                found = consult(index, _heads(cross, cross.q_proj(states)), cross.scaling, rate)
                return cross.out_proj(found.flatten(1))

            def feed_forward(states: Tensor) -> Tensor:
                inner = layer.activation_fn(layer.fc1(states))
                return layer.fc2(self.drop(inner, config.activation_dropout))

            states = add(states, layer.self_attn_layer_norm, look_back)
            if consult:
                states = add(states, layer.encoder_attn_layer_norm, partial(read_source, consult))
            return add(states, layer.final_layer_norm, feed_forward)

        table = stack.embed_positions
        places = table.weights if hasattr(table, "weights") else table.weight
        states = stack.embed_tokens(ids) * getattr(stack, "embed_scale", 1)
        states = states + places[positions + getattr(table, "offset", 0)]
        if hasattr(stack, "layernorm_embedding"):
            states = stack.layernorm_embedding(states)
        states = self.through(stack.layers, apply, self.drop(states, config.dropout))
        return stack.layer_norm(states) if norm_first else states


def _heads(attention: Any, states: Tensor) -> Tensor:
    return states.view(len(states), -1, attention.head_dim)


class Bloom(Stack):
    def decode(
        self, ids: Tensor, positions: Tensor, attend: Attend, consult: Any, wanted: Tensor | slice
    ) -> tuple[Tensor, Tensor]:
        body, config = self.model.transformer, self.model.config
        rate, skips_norm = (
            self.rate(config.attention_dropout),
            config.apply_residual_connection_post_layernorm,
        )

        def apply(index: int, block: Any, states: Tensor) -> Tensor:
            own, normed = block.self_attention, block.input_layernorm(states)
            q, k, v = own.query_key_value(normed).view(len(ids), own.num_heads, 3, -1).unbind(2)
            found = own.dense(attend(index, q, k, v, own.inv_norm_factor, rate).flatten(1))
            states = (normed if skips_norm else states) + self.drop(found, config.hidden_dropout)
            normed = block.post_attention_layernorm(states)
            return block.mlp(normed, normed if skips_norm else states)

        states = body.word_embeddings_layernorm(body.word_embeddings(ids))
        states = body.ln_f(self.through(body.h, apply, states)[wanted])
        return self.model.lm_head(states), states

    def bias(self, decoder: bool) -> Bias:
        two = torch.ones(1, 2, device=self.model.device)
        alibi = self.model.transformer.build_alibi_tensor(two, self.model.config.n_head, two.dtype)
        return lambda distances: alibi[:, 0, 1:] * distances


class Pluggable(Stack):
    """Decoder-only models whose attention transformers lets us replace."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        model.config.get_text_config()._attn_implementation = "packed"

    def decode(
        self, ids: Tensor, positions: Tensor, attend: Attend, consult: Any, wanted: Tensor | slice
    ) -> tuple[Tensor, Tensor]:
        output, states = call_at(
            self.model,
            lambda states: states[wanted, 0],
            input_ids=ids[:, None],
            position_ids=positions[:, None],
            attention_mask=ids.new_ones(1, 1, 1, 1),  # given one in four dimensions, it makes none
            use_cache=False,
            attend=attend,
        )
        return output.logits[0], states


def _packed_attention(
    module: Any, *tensors: Tensor, attend: Attend | None = None, **options: Any
) -> tuple[Tensor, None]:
    if attend is None:  # the model is being called in the usual way
        usual = AttentionInterface()["sdpa"]
        if options.get("softcap"):  # only the model's own eager attention applies it
            usual = sys.modules[type(module).__module__].eager_attention_forward
        return usual(module, *tensors, **options)
    query, key, value = (tensor[:, :, 0] for tensor in tensors[:3])
    settings = map(options.get, ("scaling", "dropout", "sliding_window", "softcap"))
    return attend(module.layer_idx, query, key, value, *settings), None  # type: ignore[arg-type]


AttentionInterface.register("packed", _packed_attention)
AttentionMaskInterface.register("packed", AttentionMaskInterface()["eager"])

# By model type. A test holds each equal to the model's own forward pass.
STACKS: dict[str, type[Stack]] = {
    **dict.fromkeys(["t5", "mt5"], T5),
    **dict.fromkeys(["marian", "m2m_100", "mbart"], Bart),
    "bloom": Bloom,
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2"], Pluggable),
    **dict.fromkeys(["gemma3", "gemma3_text", "gemma4", "gemma4_text"], Pluggable),
}
