"""Loading a policy from a model folder, and saving it as one."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
)

from mtcore.errors import InputError
from mtcore.group import group
from mtcore.hardware import hardware, place
from mtcore.options import Options
from mtcore.policy.families import family_of
from mtcore.policy.network import Network
from mtcore.policy.packed import PackedNetwork
from mtcore.policy.padded import PaddedNetwork
from mtcore.policy.policy import Policy
from mtcore.policy.stacks import STACKS
from mtcore.spec import Demonstration, RunSpec, TrainingSpec

_PROMPT_FILE = "errata.json"


class SavedPrompt(Options):
    """Kept beside the weights, so that a run which starts from them asks in the same words."""

    prompt: str | None = None
    demonstrations: list[Demonstration] = []


def uses_bf16(spec: RunSpec, training: bool = False) -> bool:
    """On a CPU, test sets are decoded in fp32, so that scores do not depend on the processor."""
    if spec.precision == "auto":
        return hardware().fast_bf16 and (training or hardware().device.type == "cuda")
    return spec.precision == "bf16"


def network_for(model: Any, bf16: bool) -> Network:
    return (PackedNetwork if model.config.model_type in STACKS else PaddedNetwork)(model, bf16)


@contextmanager
def loading(name: str) -> Iterator[Callable[[Any], None]]:
    """Names the model in whatever goes wrong. Gives a check for transformers' loading report."""

    def check_whole(report: Any) -> None:
        if report["missing_keys"]:
            raise InputError(f"{name} lacks weights, such as {report['missing_keys'][0]}")

    try:
        yield check_whole
    except (
        OSError,
        ValueError,
        TypeError,
        RuntimeError,
        SafetensorError,
        UnpicklingError,
    ) as error:
        raise InputError(f"{name} cannot be loaded: {str(error).splitlines()[0]}") from error


def load_policy(folder: Path, spec: RunSpec) -> Policy:
    training = spec if isinstance(spec, TrainingSpec) else None
    with loading(spec.model) as check_whole:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if training and not training.dropout:
            # Not eval mode, which would switch gradient checkpointing off too.
            config.update(dict.fromkeys(_dropouts(config), 0.0))
        auto = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        # Weights that are trained stay fp32: bf16 would round small updates away.
        half = uses_bf16(spec) and not (training and training.tuning == "full")
        model, report = auto.from_pretrained(
            folder,
            config=config,
            dtype=torch.bfloat16 if half else torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        check_whole(report)
    if training and training.gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if training and training.tuning == "lora":
        model = _with_lora(model, training)
    place(model)

    file = folder / _PROMPT_FILE
    saved = SavedPrompt.model_validate_json(file.read_bytes()) if file.exists() else SavedPrompt()
    family = family_of(model, tokenizer)(
        model, tokenizer, spec.prompt or saved.prompt, spec.demonstrations or saved.demonstrations
    )
    return Policy(network_for(model, uses_bf16(spec)), family, spec.max_length)


def save_policy(policy: Policy, base: Path, spec: RunSpec, folder: Path) -> None:
    """Write a plain Hugging Face folder. A LoRA adapter is merged into the policy for good."""
    if hasattr(policy.model, "merge_and_unload"):
        # In fp32, or the merge would round most of a small update away.
        policy.network.model = policy.model.float().merge_and_unload()
    if not group.is_first:
        return
    model = policy.model
    model.config.update(_dropouts(AutoConfig.from_pretrained(base)))
    model.generation_config = _generation_config(policy, spec)
    policy.family.configure_tokenizer(spec.direction)
    aside = folder.with_suffix(".partial")
    model.save_pretrained(aside)
    policy.family.tokenizer.save_pretrained(aside)
    saved = SavedPrompt(prompt=policy.family.prompt, demonstrations=policy.family.demonstrations)
    (aside / _PROMPT_FILE).write_text(json.dumps(saved.model_dump(), indent=2))
    shutil.rmtree(folder, ignore_errors=True)
    aside.rename(folder)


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
        num_beams=spec.decode.width,
        max_new_tokens=min(policy.max_prompt_tokens - len(prefix), 512),
    )


def _dropouts(config: Any) -> dict[str, float]:
    return {
        name: value
        for name, value in config.to_dict().items()
        if "drop" in name and isinstance(value, float)
    }


def _with_lora(model: Any, spec: TrainingSpec) -> Any:
    from peft import LoraConfig, get_peft_model

    settings = LoraConfig(r=spec.lora.rank, lora_alpha=spec.lora.alpha, target_modules="all-linear")
    return get_peft_model(model, settings)
