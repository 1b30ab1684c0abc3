"""Weights and gradients in a run that has several processes."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, distributed

from mtcore.runtime.distributed import world


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "full_tensor")


def gather_full(value: Any, keep: bool = True) -> Any:
    """The value with each sharded tensor replaced by the full one, in host memory.

    Every process must call this. A device holds one full tensor at a time, and a process that does
    not `keep` them gets None for each.
    """
    if isinstance(value, dict):
        return {key: gather_full(item, keep) for key, item in value.items()}
    if not is_sharded(value):
        return value
    full = value.full_tensor()
    return full.cpu() if keep else None


def shard_like(weight: Any, tensor: Tensor) -> Tensor:
    """A copy of `tensor`, or of only this process's shard if it belongs to a sharded `weight`."""
    if not is_sharded(weight) or tensor.shape != weight.shape:
        return tensor.clone()
    from torch.distributed.tensor import distribute_tensor

    shard = distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)
    return shard.clone()  # a view would keep the full tensor in memory


def load_optimizer_state(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Shard the state first, because `load_state_dict` moves all that it is given to the device."""
    [group] = optimizer.param_groups
    state = {
        index: {name: shard_like(group["params"][index], full) for name, full in moments.items()}
        for index, moments in saved["state"].items()
    }
    optimizer.load_state_dict(saved | {"state": state})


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
