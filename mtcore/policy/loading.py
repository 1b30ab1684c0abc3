"""Loads a policy from a model folder."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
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
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils.logging import disable_progress_bar

from mtcore.config.base import RunSpec
from mtcore.config.training import TrainingSpec
from mtcore.config.upgrades import upgrade_prompt
from mtcore.core.errors import InputError
from mtcore.core.validation import errors_for_file
from mtcore.policy.adapters import add_lora, merge_adapter
from mtcore.policy.added_characters import VocabularyExtension, add_embeddings, add_tokens
from mtcore.policy.backends.factory import network_for
from mtcore.policy.families import family_of
from mtcore.policy.families.base import AddedCharacters, PromptSettings
from mtcore.policy.multimodal import freeze_non_text_modules, is_multimodal
from mtcore.policy.policy import Policy
from mtcore.runtime.hardware import hardware, move_to_device
from mtcore.runtime.hub import ModelFiles

disable_progress_bar()  # transformers would draw one for every load and save, over the run's own

PROMPT_FILE = "errata.json"
_LOAD_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    RuntimeError,
    ImportError,
    SafetensorError,
    UnpicklingError,
    StrictDataclassError,
)

_LoadingInfo = Mapping[str, Collection[str]]  # from `from_pretrained(output_loading_info=True)`


def uses_bf16(spec: RunSpec, training: bool = False) -> bool:
    """On a CPU, test sets are decoded in fp32, so that scores do not depend on the processor."""
    if spec.precision == "auto":
        return hardware().fast_bf16 and (training or hardware().is_gpu)
    return spec.precision == "bf16"


@contextmanager
def load_errors_as_input_errors(model_name: str) -> Iterator[Callable[[_LoadingInfo], None]]:
    """Converts any error in loading into an InputError that names the model.

    Yields a function that raises InputError if transformers reports missing weights.
    """

    def check_no_missing_weights(loading_info: _LoadingInfo) -> None:
        if missing_keys := loading_info["missing_keys"]:
            raise InputError(f"{model_name} lacks weights, such as {min(missing_keys)}")

    try:
        yield check_no_missing_weights
    except _LOAD_ERRORS as error:
        first_paragraph, _, _ = str(error).partition("\n\n")
        cause = " ".join(first_paragraph.split())[:400]
        raise InputError(f"{model_name} cannot be loaded: {cause}") from error


def load_policy(
    files: ModelFiles,
    spec: RunSpec,
    device: torch.device | None = None,
    extension: VocabularyExtension | None = None,
) -> Policy:
    """The extension's characters are added to the vocabulary, unless an earlier run added them."""
    training_spec = spec if isinstance(spec, TrainingSpec) else None
    with load_errors_as_input_errors(spec.model):
        tokenizer = _load_tokenizer(files)
    # Weights that are trained stay in fp32, because bf16 would round small updates to zero.
    trains_all_weights = training_spec and training_spec.tuning == "full"
    dtype = torch.bfloat16 if uses_bf16(spec) and not trains_all_weights else torch.float32
    dropout = training_spec.dropout if training_spec else True
    model = _load_model(files, spec.model, dtype, dropout, len(tokenizer))
    settings = _load_prompt_settings(files, spec)
    new_tokens = []
    if extension:
        characters, earlier = extension.characters, settings.added_characters
        new = "".join(item for item in characters.written if item not in earlier.written)
        new_tokens = add_tokens(model, tokenizer, new, extension.corrections)
        add_embeddings(model, new_tokens)
        merged = AddedCharacters(written=earlier.written + new, read=earlier.read + characters.read)
        settings = settings.model_copy(update={"added_characters": merged})
    if training_spec and training_spec.gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if training_spec and training_spec.tuning == "lora":
        model = add_lora(model, training_spec)
    move_to_device(model, device)
    family_class = family_of(model, tokenizer)
    family = family_class(model, tokenizer, settings)
    policy = Policy(network_for(model, uses_bf16(spec)), family, spec.max_length, spec.is_bare)
    policy.new_tokens = new_tokens
    return policy


def reload_model(
    policy: Policy, files: ModelFiles, name: str, dtype: torch.dtype, dropout: bool
) -> PreTrainedModel:
    """Another copy of the policy's model as it was before training, without any LoRA adapter."""
    tokenizer_size = len(policy.family.tokenizer) - len(policy.new_tokens)
    model = _load_model(files, name, dtype, dropout, tokenizer_size)
    add_embeddings(model, policy.new_tokens)
    return model


def _load_model(
    files: ModelFiles, name: str, dtype: torch.dtype, dropout: bool, tokenizer_size: int
) -> PreTrainedModel:
    """Loads the model into host memory, and merges its adapter if it has one."""
    with load_errors_as_input_errors(name) as check_no_missing_weights:
        config = AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
        if not dropout:  # eval mode is no alternative, as it also disables gradient checkpointing
            _disable_dropout(config)
        # Only eager attention applies a soft cap. The default implementation silently ignores it.
        softcap = getattr(config.get_text_config(decoder=True), "attn_logit_softcapping", None)
        model, loading_info = _auto_class(config).from_pretrained(
            files.folder,
            config=config,
            dtype=torch.float32 if files.adapter else dtype,
            attn_implementation="eager" if softcap else None,
            trust_remote_code=False,
            output_loading_info=True,
        )
        check_no_missing_weights(loading_info)
        if files.adapter:
            model = merge_adapter(model, files.adapter, tokenizer_size, dtype)
    if model.get_output_embeddings() is None:
        raise InputError(f"{name} has no output layer, so it cannot generate text")
    freeze_non_text_modules(model)
    # Some weights are never saved, such as Marian's sinusoidal position embeddings, so training
    # must not change them. transformers freezes them in a new model, but not in a loaded one.
    for weight_name, weight in model.named_parameters():
        if weight_name in (model._keys_to_ignore_on_save or ()):
            weight.requires_grad_(False)
    return model


def _auto_class(config: PreTrainedConfig) -> type[Any]:
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    # Load all of a multimodal checkpoint, so that the tuned model has the base model's layout.
    if is_multimodal(config) and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _disable_dropout(config: PreTrainedConfig) -> None:
    for name, value in vars(config).items():
        if "drop" in name and isinstance(value, float):
            setattr(config, name, 0.0)
        elif value is not None and name in config.sub_configs:
            _disable_dropout(value)


def _load_tokenizer(files: ModelFiles) -> PreTrainedTokenizerBase:
    """The adapter's tokenizer if it has one, or else the model's."""
    folder = files.folder
    if files.adapter and (files.adapter / "tokenizer_config.json").exists():
        folder = files.adapter
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # If there are no files, transformers makes a tokenizer that has only its special tokens.
    file_names = {*tokenizer.vocab_files_names.values(), "tokenizer.json"}
    file_names.discard("tokenizer_config.json")
    if not any((folder / name).exists() for name in file_names):
        raise FileNotFoundError(f"it has no tokenizer; it needs {' or '.join(sorted(file_names))}")
    # Older multimodal checkpoints store their chat template with the image processor.
    template_file = folder / "chat_template.json"
    if not tokenizer.chat_template and template_file.exists():
        tokenizer.chat_template = json.loads(template_file.read_bytes()).get("chat_template")
    return tokenizer


def _load_prompt_settings(files: ModelFiles, spec: RunSpec) -> PromptSettings:
    """The settings that the model was tuned with, overridden by any that the spec sets."""
    file = (files.adapter or files.folder) / PROMPT_FILE
    from_spec = spec.model_dump(include={"prompt", "demonstrations", "language_variants"})
    overrides = {name: value for name, value in from_spec.items() if value}
    with errors_for_file(file):
        saved = upgrade_prompt(json.loads(file.read_bytes())) if file.exists() else {}
        return PromptSettings.model_validate(saved | overrides)
