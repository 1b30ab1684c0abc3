"""Chooses the backend for a model."""

from transformers import PreTrainedModel

from mtcore.policy.backends.base import Network
from mtcore.policy.backends.packed.architectures import PACKED_ARCHITECTURES
from mtcore.policy.backends.packed.network import PackedNetwork
from mtcore.policy.backends.padded import PaddedNetwork


def network_for(model: PreTrainedModel, bf16: bool) -> Network:
    if model.config.model_type in PACKED_ARCHITECTURES:
        return PackedNetwork(model, bf16)
    return PaddedNetwork(model, bf16)
