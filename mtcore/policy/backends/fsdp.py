"""The backend that shards the weights, gradients and optimiser state among processes, with FSDP.

Training gathers one layer at a time, so every process must run the same number of forward passes.
That is not possible in decoding, where translations differ in length. So for work without
gradients each process gathers the whole model once, which takes an eighth of the memory that
training the whole model would take.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import PreTrainedModel

from mtcore.policy.backends.base import ForwardOutput, IncrementalDecoder, Network, Prompt, Targets
from mtcore.policy.backends.factory import network_for
from mtcore.policy.backends.padded import PaddedNetwork
from mtcore.runtime.distributed import world

T = TypeVar("T")


class _RootModule(nn.Module):
    """FSDP needs one call around a forward pass, but ours calls the encoder and then the model."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, forward_pass: Callable[[], T]) -> T:
        return forward_pass()


class ShardedNetwork(PaddedNetwork):
    def __init__(self, model: PreTrainedModel, bf16: bool) -> None:
        super().__init__(model, bf16)
        mesh = init_device_mesh(self.device.type, (world.size,))
        mixed_precision = MixedPrecisionPolicy(
            param_dtype=torch.bfloat16 if bf16 else None,
            reduce_dtype=torch.float32,
            cast_forward_inputs=False,
        )
        self._root = _RootModule(model)
        # `fully_shard` adds the methods of FSDPModule to these, which a type checker cannot see.
        self._fsdp_modules: list[Any] = [*_layers(model), self._root]
        for module in self._fsdp_modules:
            fully_shard(module, mesh=mesh, mp_policy=mixed_precision, reshard_after_forward=True)
            # Each process's loss is already its share of the batch's, so gradients are summed.
            module.set_gradient_divide_factor(1.0)
            module.set_force_sum_reduction_for_comms(True)
        self._unsharded: Network | None = None  # set only inside `inference`
        with torch.no_grad():
            self._root(lambda: ())  # FSDP treats the first module that is called as the root

    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> ForwardOutput:
        if self._unsharded:
            return self._unsharded.teacher_force(prompts, targets)
        return self._root(lambda: PaddedNetwork.teacher_force(self, prompts, targets))

    def start_decoding(self, prompts: Sequence[Prompt]) -> IncrementalDecoder:
        assert self._unsharded
        return self._unsharded.start_decoding(prompts)

    def state_bytes_per_row(self) -> int:
        assert self._unsharded
        return self._unsharded.state_bytes_per_row()

    @contextmanager
    def inference(self) -> Iterator[None]:
        saved_hooks = [
            (module._forward_pre_hooks, module._forward_hooks) for module in self._fsdp_modules
        ]
        for module in self._fsdp_modules:
            module.unshard()
            # FSDP's hooks would shard the module again after each call.
            module._forward_pre_hooks = {}
            module._forward_hooks = {}
        self._unsharded = network_for(self.model, self.bf16)
        try:
            with self.autocast():
                yield
        finally:
            self._unsharded = None
            for module, hooks in zip(self._fsdp_modules, saved_hooks, strict=True):
                module._forward_pre_hooks, module._forward_hooks = hooks
                module.reshard()


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    """The transformer layers, which are the members of the outermost `ModuleList`s."""
    for child in module.children():
        yield from child if isinstance(child, nn.ModuleList) else _layers(child)
