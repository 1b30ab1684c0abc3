"""Any architecture, through the model's own forward pass, a padded row to a translation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from mtcore.policy.network import Forced, Network, Prompt, Stepper, Targets, call_at


class PaddedNetwork(Network):
    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> Forced:
        owner = [index for index, group in enumerate(targets) for _ in group]
        rows = [target for group in targets for target in group]
        context = [prompts[index].context for index in owner]
        ids, mask = self.pad([[*a, *b[:-1]] for a, b in zip(context, rows, strict=True)])
        first = self.tensor([len(before) - 1 for before in context])
        wanted = mask.bool() & (torch.arange(ids.shape[1], device=self.device) >= first[:, None])
        if self.has_encoder:
            states, source_mask = self.encode(prompts)  # once a source, however many targets
            inputs = {
                "encoder_outputs": BaseModelOutput(states[owner]),
                "attention_mask": source_mask[owner],
                "decoder_input_ids": ids,
            }
        else:
            inputs = {"input_ids": ids, "attention_mask": mask}
        output, hidden = self.call(lambda states: states[wanted], **inputs, use_cache=False)
        return Forced(output.logits[0], hidden, torch.arange(len(hidden), device=self.device))

    def stepper(self, prompts: Sequence[Prompt]) -> Stepper:
        return _Stepper(self, prompts)

    def pad(self, rows: Sequence[Sequence[int]], side: str = "right") -> tuple[Tensor, Tensor]:
        """Ids and their mask, which comes from lengths: a pad id can also be a start or an end."""
        ids = [torch.tensor(row, dtype=torch.long) for row in rows]
        mask = pad_sequence([torch.ones_like(row) for row in ids], True, padding_side=side)
        padded = pad_sequence(ids, True, self.model.config.pad_token_id or 0, padding_side=side)
        return padded.to(self.device), mask.to(self.device)

    def encode(self, prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
        ids, mask = self.pad([prompt.ids for prompt in prompts])
        with self.precision():
            encoded = self.model.get_encoder()(input_ids=ids, attention_mask=mask)
        return encoded.last_hidden_state, mask

    def call(self, pick: Callable[[Tensor], Tensor], **inputs: Any) -> tuple[Any, Tensor]:
        with self.precision():
            return call_at(self.model, pick, **inputs)


class _Stepper:
    def __init__(self, network: PaddedNetwork, prompts: Sequence[Prompt]) -> None:
        self._network = network
        self._cache: Any = None
        ids, self._mask = network.pad([prompt.context for prompt in prompts], side="left")
        if network.has_encoder:
            self._states, self._mask = network.encode(prompts)
        self.logits = self._forward(ids)

    def step(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        if not np.array_equal(rows, np.arange(len(self._mask))):
            kept = self._network.tensor(rows)
            self._cache.reorder_cache(kept)
            self._mask = self._mask[kept]
            if self._network.has_encoder:
                self._states = self._states[kept]
        if not self._network.has_encoder:
            self._mask = torch.cat([self._mask, self._mask.new_ones(len(rows), 1)], dim=1)
        self.logits = self._forward(self._network.tensor(tokens)[:, None])

    def _forward(self, ids: Tensor) -> Tensor:
        if self._network.has_encoder:
            inputs = {"encoder_outputs": BaseModelOutput(self._states), "decoder_input_ids": ids}
        else:
            # Without these, left padding would shift a model with absolute positions.
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            inputs = {"input_ids": ids, "position_ids": positions}
        output, _ = self._network.call(
            lambda states: states[:, -1],
            **inputs,
            attention_mask=self._mask,
            past_key_values=self._cache,
            use_cache=True,
        )
        self._cache = output.past_key_values
        return output.logits[0]
