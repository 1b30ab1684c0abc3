"""Chooses the backend for a model."""

from typing import Any

from mtcore.policy.backends.base import Network
from mtcore.policy.backends.packed.architectures import STACKS
from mtcore.policy.backends.packed.network import PackedNetwork
from mtcore.policy.backends.padded import PaddedNetwork


def network_for(model: Any, bf16: bool) -> Network:
    return (PackedNetwork if model.config.model_type in STACKS else PaddedNetwork)(model, bf16)
