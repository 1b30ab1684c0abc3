"""The reference model: the policy as it was before training."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import nn

from mtcore.config.training import TrainingSpec
from mtcore.core.segments import Hypothesis, Segment
from mtcore.policy.backends.factory import network_for
from mtcore.policy.loading import reload_model
from mtcore.policy.policy import Policy
from mtcore.run.context import RunContext
from mtcore.runtime.hardware import move_to_device


class ReferenceModel:
    """With full tuning it is a frozen copy. With LoRA it is the policy with its adapter off."""

    def __init__(self, run: RunContext[TrainingSpec]) -> None:
        self._run = run

    @contextmanager
    def as_policy(self) -> Iterator[Policy]:
        if self._run.spec.tuning == "lora":
            with self._run.policy.model.disable_adapter():
                yield self._run.policy
        else:
            yield self._frozen_copy

    def translate_greedily(self, segments: Sequence[Segment]) -> list[Hypothesis]:
        with self.as_policy() as policy:
            return policy.search(segments, num_beams=1)

    @cached_property
    def _frozen_copy(self) -> Policy:
        spec, policy = self._run.spec, self._run.policy
        dtype = torch.bfloat16 if spec.reference_dtype == "bfloat16" else torch.float32
        model = reload_model(policy, self._run.loader.files, spec.model, dtype, dropout=False)
        model.requires_grad_(False)
        if policy.network.bf16:  # cast once here, because autocast would cast at every step
            for layer in model.modules():
                if isinstance(layer, nn.Linear):
                    layer.weight = nn.Parameter(layer.weight.bfloat16(), requires_grad=False)
        move_to_device(model)  # after the cast, so that the GPU never has the fp32 weights
        return Policy(network_for(model, policy.network.bf16), policy.family, policy.max_length)
