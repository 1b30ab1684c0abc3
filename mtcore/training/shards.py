"""Weights and gradients across the processes of a run."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, distributed

from mtcore.group import group


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "full_tensor")


def whole(value: Any) -> Any:
    """With each sharded tensor in it gathered. Every process must ask."""
    if isinstance(value, dict):
        return {key: whole(each) for key, each in value.items()}
    return value.full_tensor().cpu() if is_sharded(value) else value


def like(weight: Any, tensor: Tensor) -> Tensor:
    """This process's part of a tensor that has the weight's shape."""
    if not is_sharded(weight) or tensor.shape != weight.shape:
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)


def sum_gradients(weights: Iterable[Tensor]) -> None:
    """Each process has the gradient of its share of the batch; FSDP sums its own."""
    if group.size == 1:
        return
    copies = [weight for weight in weights if not is_sharded(weight)]
    # A process may have had nothing to do, and a weight that none has used must stay as it is.
    used = map(any, zip(*group.gather([w.grad is not None for w in copies]), strict=True))
    pending = []
    for weight in (weight for weight, is_used in zip(copies, used, strict=True) if is_used):
        weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        pending.append(distributed.all_reduce(weight.grad, async_op=True))
    for each in pending:
        each.wait()
