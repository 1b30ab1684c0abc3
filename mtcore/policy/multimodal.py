"""Separates the text model of a multimodal checkpoint from its parts for images and audio."""

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel


def is_multimodal(config: PreTrainedConfig) -> bool:
    """For the configuration of a decoder-only model."""
    return config.get_text_config() is not config


def text_modules(model: PreTrainedModel) -> set[nn.Module]:
    """All the model's modules, except those that read images or audio."""
    if model.config.is_encoder_decoder:
        encoder = model.get_encoder()
        if not hasattr(encoder, "text_model"):
            return set(model.modules())
        parts = [encoder.text_model, model.get_decoder()]
    else:
        parts = [model.get_decoder() if is_multimodal(model.config) else model]
    return {module for part in (*parts, model.get_output_embeddings()) for module in part.modules()}


def freeze_non_text_modules(model: PreTrainedModel) -> None:
    for module in set(model.modules()) - text_modules(model):
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
