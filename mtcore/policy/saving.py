"""Saves a tuned policy as a plain Hugging Face folder.

The configuration and the tokenizer are copied from the base model's files. If transformers 5 wrote
them, they would have settings that transformers 4 ignores without an error.
"""

import json
import shutil
from pathlib import Path

import torch
from transformers import GenerationConfig, PreTrainedModel

from mtcore.config.base import RunSpec
from mtcore.config.training import TrainingSpec
from mtcore.policy.adapters import add_lora
from mtcore.policy.backends.factory import network_for
from mtcore.policy.loading import PROMPT_FILE, reload_model
from mtcore.policy.policy import Policy
from mtcore.runtime.atomic import atomic_directory
from mtcore.runtime.hardware import CPU, move_to_device
from mtcore.runtime.hub import ModelFiles
from mtcore.runtime.tokenizer_files import copy_tokenizer, write_added_tokens

_PROCESSOR_FILES = (
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
)
# The generation settings that stay in config.json, because the model itself needs them. Any other
# generation setting there would override the one in our generation_config.json.
_KEPT_GENERATION_SETTINGS = {
    "bos_token_id",
    "eos_token_id",
    "pad_token_id",
    "decoder_start_token_id",
    "use_cache",
    "transformers_version",
}


def save_policy(policy: Policy, base: ModelFiles, spec: TrainingSpec, folder: Path) -> None:
    """Does not change the policy's weights. A LoRA adapter is merged into a copy in host memory."""
    model = policy.model
    if spec.tuning == "lora":
        model = _copy_lora_to_fp32_base(policy, base, spec).merge_and_unload()
    family = policy.family
    with atomic_directory(folder) as temporary_folder:
        model.generation_config = generation_config = _generation_config(policy, spec)
        model.save_pretrained(temporary_folder)
        _write_config(model, generation_config, base, temporary_folder)
        tokenizer_settings = family.tokenizer_settings(spec.direction)
        copy_tokenizer(family.tokenizer, temporary_folder, tokenizer_settings)
        if policy.new_tokens:
            write_added_tokens(family.tokenizer, temporary_folder)
        for name in _PROCESSOR_FILES:
            if (base.folder / name).is_file():
                shutil.copyfile(base.folder / name, temporary_folder / name)
        prompt_settings = family.settings.model_dump_json(indent=2)
        (temporary_folder / PROMPT_FILE).write_text(prompt_settings, "utf-8")


def to_cpu_policy(policy: Policy, base: ModelFiles, spec: TrainingSpec) -> Policy:
    """Returns a policy with the trained weights in fp32 on the CPU. LoRA is not merged."""
    model = _copy_lora_to_fp32_base(policy, base, spec) if spec.tuning == "lora" else policy.model
    move_to_device(model, CPU)
    return Policy(network_for(model, bf16=False), policy.family)


def _copy_lora_to_fp32_base(
    policy: Policy, base: ModelFiles, spec: TrainingSpec
) -> PreTrainedModel:
    """Loads the base model again, because the policy's copy of it may be rounded to bf16.

    The result is in host memory, because a second copy may not fit on the GPU.
    """
    with torch.random.fork_rng(devices=[]):  # initialising an adapter uses random numbers
        model = reload_model(policy, base, spec.model, torch.float32, dropout=True)
        model = add_lora(model, spec)
    trained_parameters = dict(policy.model.named_parameters())
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            parameter.data = trained_parameters[name].detach().to(CPU, torch.float32)
    return model


def _generation_config(policy: Policy, spec: RunSpec) -> GenerationConfig:
    """With this, a plain `generate` decodes as the run did, and does not stop after 20 tokens."""
    prefix = policy.family.decoder_prefix(spec.direction)
    start_id = prefix[0] if prefix else None
    forced_bos_id = prefix[1] if len(prefix) > 1 else None
    return GenerationConfig(
        decoder_start_token_id=start_id,
        forced_bos_token_id=forced_bos_id,
        eos_token_id=policy.family.end_ids,
        pad_token_id=policy.family.tokenizer.pad_token_id,
        suppress_tokens=[token for token in policy.suppressed_ids if token != forced_bos_id],
        num_beams=spec.decode.num_beams,
        max_new_tokens=min(policy.max_prompt_tokens - len(prefix), 512),
    )


def _write_config(
    model: PreTrainedModel, generation_config: GenerationConfig, base: ModelFiles, folder: Path
) -> None:
    """Writes the base model's config.json, updated to match the saved weights."""
    base_config = json.loads((base.folder / "config.json").read_bytes())
    dropped_settings = generation_config.to_dict().keys() - _KEPT_GENERATION_SETTINGS
    config = {name: value for name, value in base_config.items() if name not in dropped_settings}
    text_config = config.get("text_config", config)
    for section in (config, text_config):
        for name in section.keys() & {"dtype", "torch_dtype"}:
            section[name] = "float32"
    for name in text_config.keys() & {"vocab_size", "decoder_vocab_size"}:
        text_config[name] = getattr(model.config.get_text_config(), name)
    # An adapter may have trained the output layer separately. In T5, this setting also decides
    # whether the decoder's output is scaled, so it must stay.
    if base.adapter and not config["model_type"].endswith("t5"):
        is_tied = model.get_input_embeddings().weight is model.get_output_embeddings().weight
        config["tie_word_embeddings"] = is_tied
    (folder / "config.json").write_text(json.dumps(config, indent=2))
