"""Saving a tuned policy as a plain Hugging Face folder.

The configuration and the tokenizer are the base model's own files. Written anew, they would be in
transformers 5's format, parts of which transformers 4 ignores without an error.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from mtcore.config.base import RunSpec
from mtcore.config.training import TrainingSpec
from mtcore.policy.backends.factory import network_for
from mtcore.policy.loading import PROMPT_FILE, load_model, with_lora
from mtcore.policy.policy import Policy
from mtcore.runtime.atomic import atomic_directory
from mtcore.runtime.hardware import CPU, move_to_device
from mtcore.runtime.hub import ModelFiles
from mtcore.runtime.tokenizer_files import copy_tokenizer

_PROCESSOR_FILES = [f"{kind}processor_config.json" for kind in ("", "pre", "video_pre")]
# The model needs these ids itself. Any other decoding setting in config.json would override ours.
_MODEL_SETTINGS = {"bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"}
_MODEL_SETTINGS |= {"use_cache", "transformers_version"}


def save_policy(policy: Policy, base: ModelFiles, spec: TrainingSpec, folder: Path) -> None:
    """The policy is left as it is. A LoRA adapter is merged in host memory."""
    model = policy.model
    if spec.tuning == "lora":
        model = _adapter_on_exact_base(policy, base, spec).merge_and_unload()
    with atomic_directory(folder) as building:
        model.generation_config = generation = _generation_config(policy, spec)
        model.save_pretrained(building)
        _write_config(model, generation, base, building)
        copy_tokenizer(
            policy.family.tokenizer, building, policy.family.tokenizer_settings(spec.direction)
        )
        for file in filter(Path.is_file, (base.folder / name for name in _PROCESSOR_FILES)):
            shutil.copyfile(file, building / file.name)
        (building / PROMPT_FILE).write_text(
            policy.family.settings.model_dump_json(indent=2), "utf-8"
        )


def move_to_host(policy: Policy, base: ModelFiles, spec: TrainingSpec) -> Policy:
    """The trained weights in fp32 on the CPU, with a LoRA adapter still unmerged."""
    model = _adapter_on_exact_base(policy, base, spec) if spec.tuning == "lora" else policy.model
    move_to_device(model, CPU)
    return Policy(network_for(model, bf16=False), policy.family)


def _adapter_on_exact_base(policy: Policy, base: ModelFiles, spec: TrainingSpec) -> Any:
    """The policy's own base may be rounded to bf16, and a second copy may not fit its GPU."""
    tokens = len(policy.family.tokenizer)
    with torch.random.fork_rng(devices=[]):
        model = with_lora(load_model(base, spec.model, torch.float32, True, tokens), spec)
    trained = dict(policy.model.named_parameters())
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            weight.data = trained[name].detach().to(CPU, torch.float32)
    return model


def _generation_config(policy: Policy, spec: RunSpec) -> GenerationConfig:
    """With this, plain `generate` decodes as the run did, and does not stop at 20 tokens."""
    prefix = policy.family.decoder_prefix(spec.direction)
    start, forced = [*prefix, None, None][:2]
    return GenerationConfig(
        decoder_start_token_id=start,
        forced_bos_token_id=forced,
        eos_token_id=policy.family.end_ids,
        pad_token_id=policy.family.tokenizer.pad_token_id,
        suppress_tokens=[token for token in policy.banned if token != forced],
        num_beams=spec.decode.num_beams,
        max_new_tokens=min(policy.max_prompt_tokens - len(prefix), 512),
    )


def _write_config(model: Any, generation: GenerationConfig, base: ModelFiles, out: Path) -> None:
    config = json.loads((base.folder / "config.json").read_bytes())
    decoding = generation.to_dict().keys() - _MODEL_SETTINGS
    config = {name: value for name, value in config.items() if name not in decoding}
    text = config.get("text_config", config)
    for part in (config, text):
        part |= dict.fromkeys(part.keys() & {"dtype", "torch_dtype"}, "float32")
    if base.adapter:  # it may have added tokens, or trained the output layer apart
        text["vocab_size"] = model.config.get_text_config().vocab_size
        if not config["model_type"].endswith("t5"):  # where the key also sets a scale
            is_tied = model.get_input_embeddings().weight is model.get_output_embeddings().weight
            config["tie_word_embeddings"] = is_tied
    (out / "config.json").write_text(json.dumps(config, indent=2))
