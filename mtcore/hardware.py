"""The device that a run uses, and what suits it."""

import platform
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    fast_bf16: bool
    decode_rows: int  # in a batch that is decoded
    batch_tokens: int  # padded tokens in a batch that is scored or trained on
    batch_overhead: int  # the fixed cost of one more batch, in tokens
    own_metric_device: ClassVar[torch.device | None] = None  # set for a run that has one

    @property
    def metric_device(self) -> torch.device:
        return self.own_metric_device or self.device

    def decode_bytes(self) -> int:
        """For the keys and values of a batch that is decoded."""
        if self.device.type != "cuda":
            return 2**27
        # Of all its memory and not of what is free, so that a seed always gives the same batches.
        return torch.cuda.get_device_properties(self.device).total_memory // 16


@cache
def hardware() -> Hardware:
    if torch.cuda.is_available():
        return Hardware(torch.device("cuda"), torch.cuda.is_bf16_supported(False), 4096, 4096, 2048)
    fast_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return Hardware(torch.device("cpu"), fast_bf16, 384, 2048, 160)


def place(model: nn.Module, device: torch.device | None = None) -> None:
    """Move a model to the run's device, or to another."""
    model.to(device or hardware().device)
    if hardware().device.type == "cpu" and platform.machine() == "x86_64":
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    """Torch sends fp32 products to MKL, which on AMD processors runs at half oneDNN's speed."""

    def forward(self, input: Tensor) -> Tensor:
        plain = input.dtype == self.weight.dtype == torch.float32 and input.numel() > 0
        if not plain or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        if not torch.is_grad_enabled():
            return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        rows = input.reshape(-1, self.in_features).to_mkldnn()
        product = functional.linear(rows, self.weight, self.bias)
        return product.to_dense().view(*input.shape[:-1], -1)
