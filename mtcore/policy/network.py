"""The neural network, called the same way whether or not it has an encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput


@dataclass(frozen=True, slots=True)
class Prompt:
    ids: list[int]
    prefix: list[int]  # fed to the decoder before the first token it writes
    limit: int  # the most tokens it may write


class Network:
    def __init__(self, model: Any, bf16: bool) -> None:
        self.model = model
        self.bf16 = bf16
        self.has_encoder: bool = model.config.is_encoder_decoder

    @property
    def device(self) -> torch.device:
        return self.model.device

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

    def call(self, pick: Callable[[Tensor], Tensor], **inputs: Any) -> tuple[Tensor, Tensor, Any]:
        """Logits and hidden states at the positions that `pick` takes, and the cache.

        The output layer is the costliest, so it sees only those positions. Picking in a hook
        leaves in place whatever the model does around that layer: scaling, a bias, a soft cap.
        """
        picked: list[Tensor] = []

        def narrow(_: Any, arguments: tuple[Tensor]) -> Tensor:
            picked.append(pick(arguments[0]))  # (positions, width)
            return picked[0][None]

        if "encoder_outputs" in inputs:
            inputs["encoder_outputs"] = BaseModelOutput(inputs["encoder_outputs"])
        with (
            self.model.get_output_embeddings().register_forward_pre_hook(narrow),
            self.precision(),
        ):
            output = self.model(**inputs)
        return output.logits[0].float(), picked[0], output.past_key_values

    def teacher_force(
        self, prompts: Sequence[Prompt], targets: Sequence[Sequence[Sequence[int]]]
    ) -> tuple[Tensor, Tensor]:
        """Logits and hidden states before each token of each prompt's targets, end to end."""
        owner = [index for index, group in enumerate(targets) for _ in group]
        rows = [target for group in targets for target in group]
        context = [prompts[i].prefix if self.has_encoder else prompts[i].ids for i in owner]
        ids, mask = self.pad(
            [[*before, *row[:-1]] for before, row in zip(context, rows, strict=True)]
        )
        first = torch.tensor([len(before) - 1 for before in context], device=self.device)
        wanted = mask.bool() & (torch.arange(ids.shape[1], device=self.device) >= first[:, None])
        if self.has_encoder:
            states, source_mask = self.encode(prompts)  # once a source, however many targets
            inputs = {
                "encoder_outputs": states[owner],
                "attention_mask": source_mask[owner],
                "decoder_input_ids": ids,
            }
        else:
            inputs = {"input_ids": ids, "attention_mask": mask}
        logits, hidden, _ = self.call(lambda states: states[wanted], **inputs, use_cache=False)
        return logits, hidden

    def precision(self) -> torch.autocast:
        """Weights are cast once for the outermost of these, so put one around any loop."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)


class Stepper:
    """Decodes a batch one token at a time. Rows can be dropped, repeated and reordered."""

    def __init__(self, network: Network, prompts: Sequence[Prompt]) -> None:
        self._network = network
        self._cache: Any = None
        if network.has_encoder:
            self._states, self._mask = network.encode(prompts)
            ids, _ = network.pad([prompt.prefix for prompt in prompts])
        else:
            ids, self._mask = network.pad([prompt.ids for prompt in prompts], side="left")
        self.owner = torch.arange(len(prompts), device=network.device)  # each row's prompt
        self.logits = self._forward(ids)  # (rows, vocabulary)

    def step(self, rows: Tensor, tokens: Tensor) -> None:
        """Continue each of `rows` with its token."""
        owner = self.owner[rows]
        if not torch.equal(owner, self.owner):
            self._cache.reorder_cache(rows)
            self._mask, self.owner = self._mask[rows], owner
            if self._network.has_encoder:
                self._states = self._states[rows]
        elif not torch.equal(rows, torch.arange(len(rows), device=rows.device)):
            # Beams only changed places within their sources, so what came from a source stands.
            getattr(self._cache, "self_attention_cache", self._cache).reorder_cache(rows)
        if not self._network.has_encoder:
            self._mask = torch.cat([self._mask, self._mask.new_ones(len(rows), 1)], dim=1)
        self.logits = self._forward(tokens[:, None])

    def _forward(self, ids: Tensor) -> Tensor:
        if self._network.has_encoder:
            inputs = {"encoder_outputs": self._states, "decoder_input_ids": ids}
        else:
            # Without these, left padding would shift a model with absolute positions.
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            inputs = {"input_ids": ids}
            if self._network.model.config.model_type != "bloom":  # which warns that it has none
                inputs["position_ids"] = positions
        logits, _, self._cache = self._network.call(
            lambda states: states[:, -1],
            **inputs,
            attention_mask=self._mask,
            past_key_values=self._cache,
            use_cache=True,
        )
        return logits
