"""The neural network, called the same way whatever its architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from mtcore.runtime.hardware import to_device

Targets = Sequence[Sequence[Sequence[int]]]  # for each prompt, the token ids of its translations


@dataclass(frozen=True, slots=True)
class Prompt:
    ids: list[int]
    prefix: list[int]  # fed to the decoder before the first token it writes
    limit: int  # the most tokens it may write

    @property
    def context(self) -> list[int]:
        """What the decoder has read when it starts to write."""
        return self.prefix or self.ids


class Forced(NamedTuple):
    logits: Tensor  # (rows, vocabulary)
    hidden: Tensor  # (rows, width)
    rows: Tensor  # for each token of each target, end to end, the row that predicts it


class Stepper(Protocol):
    """Decodes a batch one token at a time, starting with a row for each prompt."""

    logits: Tensor  # (rows, vocabulary)

    def step(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        """Continue each of `rows` with its token. A prompt's rows stay together and in order."""


class Network(ABC):
    pads = True  # a batch costs as if all its rows were as long as the longest

    def __init__(self, model: Any, bf16: bool) -> None:
        self.model = model.eval()
        self.bf16 = bf16
        self.has_encoder: bool = model.config.is_encoder_decoder

    @property
    def device(self) -> torch.device:
        return self.model.device

    @abstractmethod
    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> Forced: ...

    @abstractmethod
    def stepper(self, prompts: Sequence[Prompt]) -> Stepper: ...

    def precision(self) -> torch.autocast:
        """Weights are cast once for the outermost of these, so put one around any loop."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def inference(self) -> AbstractContextManager[Any]:
        """Around any work with no gradient. Every process must enter it."""
        return self.precision()

    def tensor(self, values: Any) -> Tensor:
        return to_device(values, self.device)

    def state_bytes(self) -> int:
        """The memory that a row takes while it is decoded, however short it is."""
        return 0


def call_at(model: Any, pick: Callable[[Tensor], Tensor], **inputs: Any) -> tuple[Any, Tensor]:
    """The model's output, with logits at the positions that `pick` takes, and the states there.

    The output layer is the costliest, so it sees only those positions. Picking in a hook leaves
    in place whatever the model does around that layer: scaling, a bias, a soft cap.
    """
    picked: list[Tensor] = []

    def narrow(_: Any, arguments: tuple[Tensor]) -> Tensor:
        picked.append(pick(arguments[0]))  # (positions, width)
        return picked[0][None]

    with model.get_output_embeddings().register_forward_pre_hook(narrow):
        return model(**inputs), picked[0]
