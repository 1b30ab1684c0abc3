"""Weights and gradients in a run that has several processes."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, distributed

from mtcore.runtime.distributed import world


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "full_tensor")


def gather_full(value: Any) -> Any:
    """The value with each sharded tensor replaced by the full one. Every process must call this."""
    if isinstance(value, dict):
        return {key: gather_full(item) for key, item in value.items()}
    return value.full_tensor().cpu() if is_sharded(value) else value


def shard_like(weight: Any, tensor: Tensor) -> Tensor:
    """This process's shard of `tensor`, if `weight` is sharded and has the same shape."""
    if not is_sharded(weight) or tensor.shape != weight.shape:
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)


def all_reduce_gradients(weights: Iterable[Tensor]) -> None:
    """Sum the gradients of all processes. FSDP has already done so for sharded weights."""
    if world.size == 1:
        return
    replicated = [weight for weight in weights if not is_sharded(weight)]
    # A process with no micro-batch has no gradients. A weight that no process used must keep
    # `grad = None`, so that the optimiser leaves it unchanged.
    has_gradient = world.all_gather([weight.grad is not None for weight in replicated])
    pending = []
    for weight, by_process in zip(replicated, zip(*has_gradient, strict=True), strict=True):
        if any(by_process):
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            pending.append(distributed.all_reduce(weight.grad, async_op=True))
    for operation in pending:
        operation.wait()
