"""The device that a run uses, and what suits it."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtcore.runtime.gpu import gpu_fault

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    fast_bf16: bool
    decode_rows: int  # in a batch that is decoded
    batch_tokens: int  # padded tokens in a batch that is scored or trained on
    batch_overhead: int  # the fixed cost of one more batch, in tokens
    own_metric_device: ClassVar[torch.device | None] = None  # set for a run that has one
    current: ClassVar["Hardware | None"] = None

    @property
    def is_gpu(self) -> bool:
        return self.device != CPU

    @property
    def metric_device(self) -> torch.device:
        return self.own_metric_device or self.device

    def decode_bytes(self) -> int:
        """For the keys and values of a batch that is decoded."""
        if not self.is_gpu:
            return 2**27
        # Of all its memory and not of what is free, so that a seed always gives the same batches.
        properties = torch.get_device_module(self.device).get_device_properties(self.device)
        return int(properties.total_memory) // 16


def hardware() -> Hardware:
    """The GPU if torch can use it, or else the CPU."""
    return Hardware.current or use_device(CPU if gpu_fault() else torch.device("cuda"))


def use_device(device: torch.device) -> Hardware:
    """Models that are loaded from now on go to this device."""
    if device == CPU:
        fast_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        Hardware.current = Hardware(device, fast_bf16, 384, 2048, 160)
    else:
        # cuDNN's attention plans for half a second at each new shape, and ours change every step.
        torch.backends.cuda.enable_cudnn_sdp(False)
        fast_bf16 = torch.get_device_module(device).is_bf16_supported(False)
        Hardware.current = Hardware(device, fast_bf16, 4096, 4096, 2048)
    return Hardware.current


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    """Whether a GPU may round the inputs of fp32 matrix products, to use its tensor cores."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32" if enabled else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def to_device(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A plain copy would first wait for all the work that is queued on the GPU."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=True)


def move_to_device(model: nn.Module, device: torch.device | None = None) -> None:
    """Move a model to the run's device, or to another."""
    device = device or hardware().device
    model.to(device)
    if device == CPU and platform.machine() == "x86_64":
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
