"""The device that a run uses, and the precision and batch sizes for that device."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from mtcore.runtime.gpu import gpu_fault

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    fast_bf16: bool
    decode_batch_size: int  # the most sequences in a batch for decoding
    batch_tokens: int  # the most tokens, including padding, in a batch for scoring or training
    batch_overhead: int  # the fixed cost of one more batch, in tokens
    separate_metric_device: ClassVar[torch.device | None] = (
        None  # set by the option `metric_device`
    )
    current: ClassVar["Hardware | None"] = None

    @property
    def is_gpu(self) -> bool:
        return self.device != CPU

    @property
    def metric_device(self) -> torch.device:
        return self.separate_metric_device or self.device

    def kv_cache_bytes(self) -> int:
        """The memory limit for the key-value cache of one batch in decoding."""
        if not self.is_gpu:
            return 2**27
        # Use total memory and not free memory, so that a seed always gives the same batches.
        properties = torch.get_device_module(self.device).get_device_properties(self.device)
        return int(properties.total_memory) // 16


def hardware() -> Hardware:
    """The current hardware. Default: the GPU if torch can use it, and otherwise the CPU."""
    return Hardware.current or use_device(CPU if gpu_fault() else torch.device("cuda"))


def use_device(device: torch.device) -> Hardware:
    """Set the device for all models that are loaded after this call."""
    if device == CPU:
        fast_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        Hardware.current = Hardware(
            device, fast_bf16, decode_batch_size=384, batch_tokens=2048, batch_overhead=160
        )
    else:
        # cuDNN's attention needs 0.5 s to plan each new shape, and our shapes change every step.
        torch.backends.cuda.enable_cudnn_sdp(False)
        fast_bf16 = torch.get_device_module(device).is_bf16_supported(False)
        Hardware.current = Hardware(
            device, fast_bf16, decode_batch_size=4096, batch_tokens=4096, batch_overhead=2048
        )
    return Hardware.current


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    """Set whether a GPU may round the inputs of fp32 matrix products, to use its tensor cores."""
    matmul = torch.backends.cuda.matmul
    previous = matmul.fp32_precision
    matmul.fp32_precision = "tf32" if enabled else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = previous


def to_device(
    values: Tensor | ArrayLike, device: torch.device, dtype: torch.dtype | None = None
) -> Tensor:
    """Copy without blocking. A blocking copy would wait for all the GPU's queued work."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=True)


def move_to_device(model: nn.Module, device: torch.device | None = None) -> None:
    """Move a model to a device. Default: the run's device."""
    device = device or hardware().device
    model.to(device)
    if device == CPU and platform.machine() == "x86_64":
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    """Uses oneDNN for fp32 products. Torch's default, MKL, is half as fast on AMD processors."""

    def forward(self, input: Tensor) -> Tensor:
        is_supported = input.dtype == self.weight.dtype == torch.float32 and input.numel() > 0
        if not is_supported or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        if not torch.is_grad_enabled():
            return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        rows = input.reshape(-1, self.in_features).to_mkldnn()
        product = functional.linear(rows, self.weight, self.bias)
        return product.to_dense().view(*input.shape[:-1], -1)
