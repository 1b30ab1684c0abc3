"""Loading a policy from a model folder."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)
from transformers.utils.logging import disable_progress_bar

from mtcore.config.base import RunSpec
from mtcore.config.training import TrainingSpec
from mtcore.config.upgrades import upgrade_prompt
from mtcore.core.errors import InputError
from mtcore.policy.backends.factory import network_for
from mtcore.policy.families import family_of
from mtcore.policy.families.base import PromptSettings
from mtcore.policy.policy import Policy
from mtcore.runtime.hardware import hardware, move_to_device
from mtcore.runtime.hub import ModelFiles

disable_progress_bar()  # it would draw one for every load and save, over a run's own

PROMPT_FILE = "errata.json"
_LOAD_ERRORS = (
    *(OSError, ValueError, TypeError, RuntimeError, ImportError),
    *(SafetensorError, UnpicklingError, StrictDataclassError),
)


def uses_bf16(spec: RunSpec, training: bool = False) -> bool:
    """On a CPU, test sets are decoded in fp32, so that scores do not depend on the processor."""
    if spec.precision == "auto":
        return hardware().fast_bf16 and (training or hardware().is_gpu)
    return spec.precision == "bf16"


@contextmanager
def loading(name: str) -> Iterator[Callable[[Any], None]]:
    """Names the model in whatever goes wrong. Gives a check for transformers' loading report."""

    def check_whole(report: Any) -> None:
        if report["missing_keys"]:
            raise InputError(f"{name} lacks weights, such as {min(report['missing_keys'])}")

    try:
        yield check_whole
    except _LOAD_ERRORS as error:
        cause = " ".join(str(error).split("\n\n")[0].split())[:400]
        raise InputError(f"{name} cannot be loaded: {cause}") from error


def load_policy(files: ModelFiles, spec: RunSpec, device: torch.device | None = None) -> Policy:
    training = spec if isinstance(spec, TrainingSpec) else None
    with loading(spec.model):
        tokenizer = _load_tokenizer(files)
    # Weights that are trained stay fp32: bf16 would round small updates away.
    half = uses_bf16(spec) and not (training and training.tuning == "full")
    dtype, dropout = torch.bfloat16 if half else torch.float32, not training or training.dropout
    model = load_model(files, spec.model, dtype, dropout, len(tokenizer))
    if training and training.gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if training and training.tuning == "lora":
        model = with_lora(model, training)
    move_to_device(model, device)
    family = family_of(model, tokenizer)(model, tokenizer, _prompt_settings(files, spec))
    return Policy(network_for(model, uses_bf16(spec)), family, spec.max_length)


def load_model(files: ModelFiles, name: str, dtype: torch.dtype, dropout: bool, tokens: int) -> Any:
    """In host memory, with any adapter merged in. `tokens` is the size of its tokenizer."""
    with loading(name) as check_whole:
        config = AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
        if not dropout:  # not by eval mode, which would switch gradient checkpointing off too
            _zero_dropout(config)
        # Only eager attention applies a soft cap; the default leaves it out without a word.
        is_capped = getattr(config.get_text_config(decoder=True), "attn_logit_softcapping", None)
        model, report = _auto_class(config).from_pretrained(
            files.folder,
            config=config,
            dtype=torch.float32 if files.adapter else dtype,
            attn_implementation="eager" if is_capped else None,
            trust_remote_code=False,
            output_loading_info=True,
        )
        check_whole(report)
        if files.adapter:
            model = _merge_adapter(model, files.adapter, tokens, dtype)
    if model.get_output_embeddings() is None:
        raise InputError(f"{name} has no output layer, so it cannot write text")
    text_modules = set(_text_modules(model))
    for module in set(model.modules()) - text_modules:
        for weight in module.parameters(recurse=False):
            weight.requires_grad_(False)
    return model


def _auto_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    # A multimodal checkpoint is loaded whole, so that the tuned model has the base model's layout.
    is_multimodal = config.get_text_config() is not config
    if is_multimodal and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _text_modules(model: Any) -> list[Any]:
    """Without the parts of a multimodal model that read images or sound."""
    if model.config.is_encoder_decoder:
        encoder = model.get_encoder()
        if not hasattr(encoder, "text_model"):
            return list(model.modules())
        parts = [encoder.text_model, model.get_decoder()]
    else:
        parts = [model if model.config.get_text_config() is model.config else model.get_decoder()]
    return [module for part in (*parts, model.get_output_embeddings()) for module in part.modules()]


def _zero_dropout(config: Any) -> None:
    for name, value in vars(config).items():
        if "drop" in name and isinstance(value, float):
            setattr(config, name, 0.0)
        elif value is not None and name in config.sub_configs:
            _zero_dropout(value)


def _merge_adapter(model: Any, adapter: Path, tokens: int, dtype: torch.dtype) -> Any:
    from peft import PeftConfig, PeftModel, load_peft_weights

    settings = PeftConfig.from_pretrained(str(adapter))
    if settings.is_prompt_learning:
        raise InputError(f"an adapter of type {settings.peft_type.value} cannot be merged")
    weights = load_peft_weights(str(adapter), device="cpu")
    rows, width = model.get_input_embeddings().weight.shape
    # An adapter that added tokens holds the whole, larger table of embeddings.
    tables = [len(w) for w in weights.values() if w.shape[1:] == (width,) and len(w) >= tokens]
    if tokens > rows and tables:
        model.resize_token_embeddings(min(tables), mean_resizing=False)
    adapted = PeftModel(model, settings)
    # peft only warns of weights that it finds no place for, and the adapter would do nothing.
    if spare := adapted.load_adapter(str(adapter), "default", torch_device="cpu").unexpected_keys:
        raise InputError(f"the adapter does not fit its base model, which has no {spare[0]}")
    merged = adapted.merge_and_unload()
    for weight in merged.parameters():  # buffers, such as rotary frequencies, stay fp32
        weight.requires_grad_(True).data = weight.data.to(dtype)
    return merged


def with_lora(model: Any, spec: TrainingSpec) -> Any:
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    wanted = set(_text_modules(model)) - {model.get_output_embeddings()}
    targets = [
        name
        for name, module in model.named_modules()
        if module in wanted and isinstance(module, torch.nn.Linear | Conv1D)
    ]
    settings = LoraConfig(r=spec.lora.rank, lora_alpha=spec.lora.alpha, target_modules=targets)
    return get_peft_model(model, settings)


def _load_tokenizer(files: ModelFiles) -> Any:
    has_own = files.adapter and (files.adapter / "tokenizer_config.json").exists()
    folder = files.adapter if files.adapter and has_own else files.folder
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # With no files, transformers makes a tokenizer that knows only its special tokens.
    names = {*tokenizer.vocab_files_names.values(), "tokenizer.json"} - {"tokenizer_config.json"}
    if not any((folder / name).exists() for name in names):
        raise FileNotFoundError(f"it has no tokenizer; it needs {' or '.join(sorted(names))}")
    # Older multimodal checkpoints keep their template with the image processor.
    if not tokenizer.chat_template and (file := folder / "chat_template.json").exists():
        tokenizer.chat_template = json.loads(file.read_bytes()).get("chat_template")
    return tokenizer


def _prompt_settings(files: ModelFiles, spec: RunSpec) -> PromptSettings:
    """What the spec says; or else what the model was tuned with."""
    file = (files.adapter or files.folder) / PROMPT_FILE
    saved = upgrade_prompt(json.loads(file.read_bytes())) if file.exists() else {}
    given = spec.model_dump(include={"prompt", "demonstrations", "language_variants"})
    return PromptSettings.model_validate(saved | {name: v for name, v in given.items() if v})
