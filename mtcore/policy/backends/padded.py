"""The backend for any architecture: the model's own forward pass, on padded batches."""

from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_leaves
from transformers import Cache
from transformers.utils import ModelOutput

from mtcore.policy.backends.base import (
    ForwardOutput,
    IncrementalDecoder,
    Network,
    Prompt,
    Targets,
    forward_with_logits_at,
)

# transformers has renamed this argument, and recurrent models used to have their own name for it.
_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class PaddedNetwork(Network):
    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> ForwardOutput:
        # The batch has one row for each target: the decoder's input, then all but the last token.
        prompt_indices = [index for index, group in enumerate(targets) for _ in group]
        rows = [
            (prompts[index].decoder_input_ids, target)
            for index, group in enumerate(targets)
            for target in group
        ]
        input_ids, attention_mask = self.pad([[*context, *target[:-1]] for context, target in rows])

        # The positions in the flattened batch that predict a token of a target.
        row_length = input_ids.shape[1]
        positions_by_row = [
            np.arange(len(target)) + (row * row_length + len(context) - 1)
            for row, (context, target) in enumerate(rows)
        ]
        positions = self.tensor(np.concatenate(positions_by_row))

        if self.has_encoder:
            # Each source is encoded once, and then repeated for each of its targets.
            encoder_states, encoder_mask = self.encode(prompts)
            source_of_row = self.tensor(prompt_indices)
            inputs = {
                "encoder_outputs": self.as_encoder_output(encoder_states[source_of_row]),
                "attention_mask": encoder_mask[source_of_row],
                "decoder_input_ids": input_ids,
            }
        else:
            inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        output, hidden_states = self.forward(
            lambda all_states: all_states.flatten(0, 1)[positions], **inputs, use_cache=False
        )
        token_rows = torch.arange(len(hidden_states), device=self.device)
        return ForwardOutput(output.logits[0], hidden_states, token_rows)

    def start_decoding(self, prompts: Sequence[Prompt]) -> IncrementalDecoder:
        return _PaddedIncrementalDecoder(self, prompts)

    def state_bytes_per_row(self) -> int:
        return self._one_token_cache_bytes

    @cached_property
    def _one_token_cache_bytes(self) -> int:
        """Measured, because a recurrent layer's state takes megabytes and differs by model."""
        prompt = Prompt([0], decoder_prefix=[0] if self.has_encoder else [], max_new_tokens=1)
        kv_cache = _PaddedIncrementalDecoder(self, [prompt]).kv_cache
        attributes = [list(vars(layer).values()) for layer in getattr(kv_cache, "layers", ())]
        return sum(leaf.nbytes for leaf in tree_leaves(attributes) if isinstance(leaf, Tensor))

    def pad(self, sequences: Sequence[Sequence[int]], side: str = "right") -> tuple[Tensor, Tensor]:
        """Returns `input_ids` and `attention_mask`, each of shape (sequences, longest length)."""
        config = self.model.config.get_text_config(decoder=True)
        pad_id = getattr(config, "pad_token_id", 0) or 0
        rows = [torch.tensor(sequence, dtype=torch.long) for sequence in sequences]
        input_ids = pad_sequence(rows, batch_first=True, padding_value=pad_id, padding_side=side)
        # The mask comes from the lengths, because the pad id can also be the start or end token.
        ones = [torch.ones_like(row) for row in rows]
        attention_mask = pad_sequence(ones, batch_first=True, padding_side=side)
        return self.tensor(input_ids), self.tensor(attention_mask)

    def encode(self, prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
        """Returns the encoder's hidden states and their attention mask."""
        input_ids, attention_mask = self.pad([prompt.ids for prompt in prompts])
        with self.autocast():
            output = self.model.get_encoder()(input_ids=input_ids, attention_mask=attention_mask)
        self._encoder_output_class = type(output)
        return output.last_hidden_state, attention_mask

    def as_encoder_output(self, hidden_states: Tensor) -> ModelOutput:
        """Uses the encoder's own output class, because a mixture of experts reads its fields."""
        return self._encoder_output_class(last_hidden_state=hidden_states)

    @cached_property
    def forward_parameters(self) -> set[str]:
        """The names of the arguments that the model takes."""
        return set(signature(self.unwrapped_model.forward).parameters)

    def forward(
        self, select_positions: Callable[[Tensor], Tensor], **inputs: Any
    ) -> tuple[ModelOutput, Tensor]:
        with self.autocast():
            return forward_with_logits_at(self.model, select_positions, **inputs)


class _PaddedIncrementalDecoder:
    """Decodes with the model's own KV cache."""

    def __init__(self, network: PaddedNetwork, prompts: Sequence[Prompt]) -> None:
        self._network = network
        self.kv_cache: Cache | None = None
        self._cache_argument = next(
            (name for name in _CACHE_ARGUMENTS if name in network.forward_parameters),
            "past_key_values",
        )
        config = network.model.config.get_text_config(decoder=True)
        self._has_attention = hasattr(config, "num_attention_heads")

        # The mask covers the decoder's input, or the source if the model has an encoder.
        input_ids, self._attention_mask = network.pad(
            [prompt.decoder_input_ids for prompt in prompts], side="left"
        )
        if network.has_encoder:
            self._encoder_states, self._attention_mask = network.encode(prompts)
        self.logits = self._forward(input_ids)

    def step(self, parent_rows: np.ndarray, input_ids: np.ndarray) -> None:
        network = self._network
        # Reordering copies the whole cache, so skip it if every row simply continues.
        if not np.array_equal(parent_rows, np.arange(len(self._attention_mask))):
            assert self.kv_cache is not None
            rows = network.tensor(parent_rows)
            self.kv_cache.reorder_cache(rows)
            self._attention_mask = self._attention_mask[rows]
            if network.has_encoder:
                self._encoder_states = self._encoder_states[rows]
        if not network.has_encoder:
            new_column = self._attention_mask.new_ones(len(parent_rows), 1)
            self._attention_mask = torch.cat([self._attention_mask, new_column], dim=1)
        self.logits = self._forward(network.tensor(input_ids)[:, None])

    def _forward(self, input_ids: Tensor) -> Tensor:
        """Adds (rows, new tokens) to the cache, and returns the logits of the next token."""
        network = self._network
        inputs: dict[str, Any] = {self._cache_argument: self.kv_cache, "use_cache": True}
        if network.has_encoder:
            inputs["encoder_outputs"] = network.as_encoder_output(self._encoder_states)
            inputs["decoder_input_ids"] = input_ids
        else:
            inputs["input_ids"] = input_ids
            if "position_ids" in network.forward_parameters:
                # Without these, left padding would shift the positions of a row's tokens.
                position_ids = (self._attention_mask.cumsum(1) - 1).clamp(min=0)
                inputs["position_ids"] = position_ids[:, -input_ids.shape[1] :]
        # A purely recurrent model takes a mask only for its prompt.
        takes_mask = self.kv_cache is None or self._has_attention
        inputs["attention_mask"] = self._attention_mask if takes_mask else None
        output, _ = network.forward(lambda hidden_states: hidden_states[:, -1], **inputs)
        self.kv_cache = getattr(output, self._cache_argument)
        return output.logits[0]
