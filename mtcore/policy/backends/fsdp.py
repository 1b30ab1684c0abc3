"""A network whose weights, gradients and optimiser are divided among processes, by FSDP.

A training pass gathers one layer at a time, so every process must make the same number of passes.
Decoding cannot keep that step, so for work with no gradient each process gathers the whole model
once, which takes an eighth of the memory that training it would.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from mtcore.policy.backends.base import Forced, Network, Prompt, Stepper, Targets
from mtcore.policy.backends.factory import network_for
from mtcore.policy.backends.padded import PaddedNetwork
from mtcore.runtime.distributed import world


class _Root(nn.Module):
    """FSDP wants one call around a pass, and ours calls the encoder and the model apart."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[[], Any]) -> Any:
        return work()


class ShardedNetwork(PaddedNetwork):
    def __init__(self, model: Any, bf16: bool) -> None:
        super().__init__(model, bf16)
        mesh = init_device_mesh(self.device.type, (world.size,))
        precision = MixedPrecisionPolicy(
            torch.bfloat16 if bf16 else None, torch.float32, cast_forward_inputs=False
        )
        self._units: list[Any] = [*_layers(model), _Root(model)]
        for unit in self._units:
            fully_shard(unit, mesh=mesh, mp_policy=precision, reshard_after_forward=True)
            # A loss is already a share of the batch, so gradients add up.
            unit.set_gradient_divide_factor(1.0)
            unit.set_force_sum_reduction_for_comms(True)
        self._whole: Network | None = None
        with torch.no_grad():
            self._units[-1](tuple)  # the first unit to be called takes itself for the root

    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> Forced:
        if self._whole:
            return self._whole.teacher_force(prompts, targets)
        return self._units[-1](lambda: PaddedNetwork.teacher_force(self, prompts, targets))

    def stepper(self, prompts: Sequence[Prompt]) -> Stepper:
        assert self._whole
        return self._whole.stepper(prompts)

    def state_bytes(self) -> int:
        assert self._whole
        return self._whole.state_bytes()

    @contextmanager
    def inference(self) -> Iterator[None]:
        hooks = [(unit._forward_pre_hooks, unit._forward_hooks) for unit in self._units]
        for unit in self._units:
            unit.unshard()
            unit._forward_pre_hooks, unit._forward_hooks = {}, {}  # or they would shard it again
        self._whole = network_for(self.model, self.bf16)
        try:
            with self.precision():
                yield
        finally:
            self._whole = None
            for unit, own in zip(self._units, hooks, strict=True):
                unit._forward_pre_hooks, unit._forward_hooks = own
                unit.reshard()


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    """The members of the outermost lists of modules."""
    for child in module.children():
        yield from child if isinstance(child, nn.ModuleList) else _layers(child)
