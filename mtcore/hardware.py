"""The device that a run uses, and what suits it."""

import os
import platform
from dataclasses import dataclass
from functools import cache

import torch
from torch import nn
from torch.nn import functional


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    fast_bf16: bool
    decode_tokens: int  # padded tokens in a batch that is decoded
    batch_tokens: int  # padded tokens in a batch that is scored or trained on
    batch_overhead: int  # the fixed cost of one more batch, in tokens


@cache
def hardware() -> Hardware:
    if torch.cuda.is_available():
        return Hardware(
            torch.device("cuda"), torch.cuda.is_bf16_supported(False), 16384, 4096, 2048
        )
    # oneDNN keeps a kernel for each shape, a thousand by default. Ours seldom come again.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
    fast_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return Hardware(torch.device("cpu"), fast_bf16, 4096, 2048, 160)


def place(model: nn.Module) -> None:
    """Move a model to the device."""
    device = hardware().device
    model.to(device)
    if device.type == "cpu" and platform.machine() == "x86_64":
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    """Torch sends fp32 products to MKL, which on AMD processors runs at half oneDNN's speed."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        plain = input.dtype == self.weight.dtype == torch.float32 and input.numel() > 0
        if not plain or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        rows = input.reshape(-1, self.in_features).to_mkldnn()
        return (
            functional.linear(rows, self.weight, self.bias).to_dense().view(*input.shape[:-1], -1)
        )
