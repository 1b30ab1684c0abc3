"""The interface that every backend gives to a model, whatever the model's architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from mtcore.runtime.hardware import to_device

Targets = Sequence[Sequence[Sequence[int]]]  # for each prompt, the token ids of its translations


@dataclass(frozen=True, slots=True)
class Prompt:
    ids: list[int]  # the encoder's input, or the text that a decoder-only model continues
    decoder_prefix: list[int]  # the decoder's first input tokens; empty for a decoder-only model
    max_new_tokens: int

    @property
    def decoder_input_ids(self) -> list[int]:
        """The tokens that the decoder reads before it generates its first token."""
        return self.decoder_prefix or self.ids


class ForwardOutput(NamedTuple):
    """The result of teacher forcing. Targets that start with the same tokens can share rows."""

    logits: Tensor  # (rows, vocab_size)
    hidden_states: Tensor  # (rows, hidden_size)
    token_rows: (
        Tensor  # (tokens,) for each token of the concatenated targets, the row predicting it
    )


class IncrementalDecoder(Protocol):
    """Decodes a batch one token at a time. It starts with one row for each prompt."""

    logits: Tensor  # (rows, vocab_size) for the next token of each row

    def step(self, parent_rows: np.ndarray, input_ids: np.ndarray) -> None:
        """Replaces the rows: the new row i is the old row `parent_rows[i]` plus `input_ids[i]`.

        A row can be continued several times or not at all. The rows of each prompt must stay
        together, and the prompts must stay in order.
        """


class Network(ABC):
    uses_padding = True  # if true, every row of a batch costs as much as the longest row

    def __init__(self, model: PreTrainedModel, bf16: bool) -> None:
        self.model = model.eval()
        self.bf16 = bf16
        self.has_encoder: bool = model.config.is_encoder_decoder

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def unwrapped_model(self) -> PreTrainedModel:
        """The model without its PEFT wrapper, if it has one. Any LoRA layers stay active."""
        return self.model.get_base_model() if hasattr(self.model, "peft_config") else self.model

    @abstractmethod
    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> ForwardOutput:
        """Computes the logits that predict each token of the targets, in one forward pass."""

    @abstractmethod
    def start_decoding(self, prompts: Sequence[Prompt]) -> IncrementalDecoder:
        """Runs the model on the prompts, which gives the logits of their first tokens."""

    def autocast(self) -> torch.autocast:
        """Put this around a whole loop, because the outermost autocast casts each weight once."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def inference(self) -> AbstractContextManager[object]:
        """The context for all work without gradients. Every process must enter it."""
        return self.autocast()

    def tensor(self, values: ArrayLike | Tensor) -> Tensor:
        """Copies values to the model's device, without waiting for the device."""
        return to_device(values, self.device)

    def state_bytes_per_row(self) -> int:
        """The memory that each row needs during decoding, even if the row is very short."""
        return 0


def forward_with_logits_at(
    model: PreTrainedModel, select_positions: Callable[[Tensor], Tensor], **inputs: Any
) -> tuple[ModelOutput, Tensor]:
    """Calls the model, but computes logits only at some positions, because they are expensive.

    `select_positions` maps the last hidden states to (positions, hidden_size). This returns the
    model's output, whose logits are (1, positions, vocab_size), and the selected hidden states.
    """
    selected: list[Tensor] = []

    # A hook keeps whatever the model does around its output layer: scaling, a bias or a soft cap.
    def select_input(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
        [hidden_states] = arguments
        selected.append(select_positions(hidden_states))
        return selected[0][None]

    with model.get_output_embeddings().register_forward_pre_hook(select_input):
        return model(**inputs), selected[0]
