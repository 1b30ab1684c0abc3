"""PEFT adapters: merging an existing adapter into its base model, and adding a new LoRA adapter.

peft is imported inside the functions, because importing it is slow and most runs do not need it.
"""

from pathlib import Path

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from mtcore.config.training import TrainingSpec
from mtcore.core.errors import InputError
from mtcore.policy.multimodal import text_modules


def merge_adapter(
    model: PreTrainedModel, adapter_folder: Path, tokenizer_size: int, dtype: torch.dtype
) -> PreTrainedModel:
    """Returns a plain model, with trainable parameters of the given `dtype`."""
    from peft import PeftConfig, PeftModel, load_peft_weights

    config = PeftConfig.from_pretrained(str(adapter_folder))
    if config.is_prompt_learning:
        raise InputError(f"an adapter of type {config.peft_type.value} cannot be merged")

    # An adapter that added tokens contains the whole, larger embedding matrix.
    num_embeddings, embedding_dim = model.get_input_embeddings().weight.shape
    embedding_sizes = [
        len(weight)
        for weight in load_peft_weights(str(adapter_folder), device="cpu").values()
        if weight.shape[1:] == (embedding_dim,) and len(weight) >= tokenizer_size
    ]
    if tokenizer_size > num_embeddings and embedding_sizes:
        model.resize_token_embeddings(min(embedding_sizes), mean_resizing=False)

    peft_model = PeftModel(model, config)
    load_result = peft_model.load_adapter(str(adapter_folder), "default", torch_device="cpu")
    # peft only warns about weights that match no layer, and then the adapter would have no effect.
    if load_result.unexpected_keys:
        raise InputError(
            "the adapter does not fit its base model, "
            f"which has no {load_result.unexpected_keys[0]}"
        )
    merged = peft_model.merge_and_unload()
    for parameter in merged.parameters():  # buffers, such as rotary frequencies, stay in fp32
        parameter.requires_grad_(True)
        parameter.data = parameter.data.to(dtype)
    return merged


def add_lora(model: PreTrainedModel, spec: TrainingSpec) -> PreTrainedModel:
    """Adds a LoRA adapter to every linear layer of the text model, except the output layer."""
    from peft import LoraConfig, get_peft_model

    candidates = text_modules(model) - {model.get_output_embeddings()}
    target_modules = [
        name
        for name, module in model.named_modules()
        if module in candidates and isinstance(module, torch.nn.Linear | Conv1D)
    ]
    config = LoraConfig(r=spec.lora.rank, lora_alpha=spec.lora.alpha, target_modules=target_modules)
    return get_peft_model(model, config)
