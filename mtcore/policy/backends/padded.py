"""Any architecture, through the model's own forward pass, a padded row to a translation."""

from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_leaves

from mtcore.policy.backends.base import Forced, Network, Prompt, Stepper, Targets, call_at

# transformers has renamed this argument, and recurrent models had a name of their own.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class PaddedNetwork(Network):
    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> Forced:
        owner = [index for index, group in enumerate(targets) for _ in group]
        rows = [target for group in targets for target in group]
        context = [prompts[index].context for index in owner]
        ids, mask = self.pad([[*a, *b[:-1]] for a, b in zip(context, rows, strict=True)])
        first = [row * ids.shape[1] + len(before) - 1 for row, before in enumerate(context)]
        places = [np.arange(len(row)) + start for row, start in zip(rows, first, strict=True)]
        wanted = self.tensor(np.concatenate(places))
        if self.has_encoder:
            states, source_mask = self.encode(prompts)  # once a source, however many targets
            sources = self.tensor(owner)
            inputs = {
                "encoder_outputs": self.as_encoder_output(states[sources]),
                "attention_mask": source_mask[sources],
                "decoder_input_ids": ids,
            }
        else:
            inputs = {"input_ids": ids, "attention_mask": mask}
        output, hidden = self.call(
            lambda states: states.flatten(0, 1)[wanted], **inputs, use_cache=False
        )
        return Forced(output.logits[0], hidden, torch.arange(len(hidden), device=self.device))

    def stepper(self, prompts: Sequence[Prompt]) -> Stepper:
        return _Stepper(self, prompts)

    def state_bytes(self) -> int:
        return self._state_bytes

    @cached_property
    def _state_bytes(self) -> int:
        """Measured, because a recurrent layer's state is megabytes and each model sizes it anew."""
        cache = _Stepper(self, [Prompt([0], [0] * self.has_encoder, 1)]).cache
        held = [list(vars(layer).values()) for layer in getattr(cache, "layers", ())]
        return sum(one.nbytes for one in tree_leaves(held) if isinstance(one, Tensor))

    def pad(self, rows: Sequence[Sequence[int]], side: str = "right") -> tuple[Tensor, Tensor]:
        """Ids and their mask, which comes from lengths: a pad id can also be a start or an end."""
        ids = [torch.tensor(row, dtype=torch.long) for row in rows]
        mask = pad_sequence([torch.ones_like(row) for row in ids], True, padding_side=side)
        filler = getattr(self.model.config.get_text_config(decoder=True), "pad_token_id", 0) or 0
        return self.tensor(pad_sequence(ids, True, filler, padding_side=side)), self.tensor(mask)

    def encode(self, prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
        ids, mask = self.pad([prompt.ids for prompt in prompts])
        with self.precision():
            encoded = self.model.get_encoder()(input_ids=ids, attention_mask=mask)
        self._encoder_output = type(encoded)
        return encoded.last_hidden_state, mask

    def as_encoder_output(self, states: Tensor) -> Any:
        """In the encoder's own class, whose other fields a mixture of experts reads."""
        return self._encoder_output(last_hidden_state=states)

    @cached_property
    def arguments(self) -> set[str]:
        model = self.model.get_base_model() if hasattr(self.model, "peft_config") else self.model
        return set(signature(model.forward).parameters)

    def call(self, pick: Callable[[Tensor], Tensor], **inputs: Any) -> tuple[Any, Tensor]:
        with self.precision():
            return call_at(self.model, pick, **inputs)


class _Stepper:
    def __init__(self, network: PaddedNetwork, prompts: Sequence[Prompt]) -> None:
        self._network = network
        self.cache: Any = None
        ids, self._mask = network.pad([prompt.context for prompt in prompts], side="left")
        if network.has_encoder:
            self._states, self._mask = network.encode(prompts)
        self.logits = self._forward(ids)

    def step(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        if not np.array_equal(rows, np.arange(len(self._mask))):
            kept = self._network.tensor(rows)
            self.cache.reorder_cache(kept)
            self._mask = self._mask[kept]
            if self._network.has_encoder:
                self._states = self._states[kept]
        if not self._network.has_encoder:
            self._mask = torch.cat([self._mask, self._mask.new_ones(len(rows), 1)], dim=1)
        self.logits = self._forward(self._network.tensor(tokens)[:, None])

    def _forward(self, ids: Tensor) -> Tensor:
        arguments = self._network.arguments
        cache = next((name for name in _CACHE_NAMES if name in arguments), "past_key_values")
        if self._network.has_encoder:
            inputs = {
                "encoder_outputs": self._network.as_encoder_output(self._states),
                "decoder_input_ids": ids,
            }
        else:
            # Without these, left padding would shift a model with absolute positions.
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            inputs = {"input_ids": ids}
            inputs |= {"position_ids": positions} if "position_ids" in arguments else {}
        # A purely recurrent model takes a mask only for its prompt.
        config = self._network.model.config.get_text_config(decoder=True)
        has_attention = hasattr(config, "num_attention_heads")
        output, _ = self._network.call(
            lambda states: states[:, -1],
            **inputs,
            attention_mask=self._mask if self.cache is None or has_attention else None,
            **{cache: self.cache},
            use_cache=True,
        )
        self.cache = getattr(output, cache)
        return output.logits[0]
