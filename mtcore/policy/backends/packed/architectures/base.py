"""The base class for running a model's own layers on packed tokens, with our attention."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel

from mtcore.policy.backends.packed.attention import CrossAttention, PositionBias, SelfAttention

# A part of a transformers model. Each model type has its own classes for these, and the type
# `nn.Module` does not describe their attributes.
Submodule: TypeAlias = Any

# Later releases of transformers 5 have renamed this attribute.
_CHECKPOINTING_ATTRIBUTE = next(
    name
    for name in ("is_activation_checkpointing", "is_gradient_checkpointing")
    if hasattr(PreTrainedModel, name)
)


class PackedArchitecture(ABC):
    """`input_ids` and `position_ids` are (tokens,), and hidden states are (tokens, hidden_size)."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model

    def encode(
        self, input_ids: Tensor, position_ids: Tensor, self_attention: SelfAttention
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields each decoder layer's cross-attention key and value: (tokens, heads, head_dim)."""
        raise TypeError("this model has no encoder")

    @abstractmethod
    def decode(
        self,
        input_ids: Tensor,
        position_ids: Tensor,
        self_attention: SelfAttention,
        cross_attention: CrossAttention | None,
        output_indices: Tensor | slice,
    ) -> tuple[Tensor, Tensor]:
        """Returns the logits and the last hidden states of the tokens at `output_indices`."""

    def position_bias(self, is_decoder: bool) -> PositionBias | None:
        """The bias that self-attention adds to its scores, if the architecture has one."""
        return None

    def run_layers(
        self,
        layers: Iterable[Submodule],
        layer_forward: Callable[[int, Submodule, Tensor], Tensor],
        hidden_states: Tensor,
    ) -> Tensor:
        """Applies each layer in turn, with gradient checkpointing if the model has it enabled."""
        if torch.is_grad_enabled() and getattr(self.model, _CHECKPOINTING_ATTRIBUTE):
            layer_forward = partial(checkpoint, layer_forward, use_reentrant=False)
        for layer_index, layer in enumerate(layers):
            hidden_states = layer_forward(layer_index, layer, hidden_states)
        return hidden_states

    def dropout_rate(self, configured_rate: float) -> float:
        return configured_rate if self.model.training else 0.0

    def dropout(self, hidden_states: Tensor, rate: float) -> Tensor:
        return functional.dropout(hidden_states, rate) if self.dropout_rate(rate) else hidden_states
