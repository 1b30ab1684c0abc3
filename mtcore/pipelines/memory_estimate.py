"""Estimates the memory that a run needs on each device, without loading its models."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mtcore.config.base import Spec
from mtcore.config.training import OptimizerOptions, TrainingSpec
from mtcore.methods.annotator import AnnotatorSpec
from mtcore.runtime import hub

_RUNTIME_BYTES = 0.7e9  # Python, torch and its kernels
_OPTIMIZER_STATES = {"adamw": 2, "adam": 2, "rmsprop": 1, "sgd": 0}
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 1024, 4096  # in a full micro-batch


class MemoryEstimate(NamedTuple):
    parts: dict[str, float]  # bytes, by what they are for
    unknown: list[str]  # models whose size could not be found

    @property
    def total(self) -> float:
        return sum(self.parts.values())


class _ModelShape(NamedTuple):
    hidden_size: int
    layers: int
    vocab_size: int


def estimate(spec: Spec, pins: Mapping[str, hub.ModelPin], on_gpu: bool) -> MemoryEstimate:
    parts, unknown = {"runtime": _RUNTIME_BYTES}, []
    for field, name in spec.model_uses().items():
        pin = pins.get(name)
        pin = pin and (pin.base or pin)
        if not (pin and pin.weight_bytes):
            unknown.append(name)
            continue
        config = hub.read_config(pin) if "config.json" in pin.files else {}
        shape = _model_shape(config.get("text_config", config))
        weight_count = pin.weight_bytes / _bytes_per_weight(config, shape, pin.weight_bytes)
        if field == "model":
            parts |= _model_parts(spec, weight_count, shape, on_gpu)
        elif not getattr(spec, "metric_device", False):
            parts["metrics"] = parts.get("metrics", 0) + 4 * weight_count
    return MemoryEstimate({name: size for name, size in parts.items() if size}, unknown)


def _model_shape(config: dict[str, Any]) -> _ModelShape:
    def first_setting(*names: str) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), 0)

    layers = first_setting("num_hidden_layers", "num_layers", "n_layer", "encoder_layers")
    layers *= 2 if config.get("is_encoder_decoder") else 1
    return _ModelShape(
        first_setting("hidden_size", "d_model", "n_embd", "n_embed"),
        layers,
        first_setting("vocab_size"),
    )


def _bytes_per_weight(config: dict[str, Any], shape: _ModelShape, weight_bytes: int) -> int:
    if dtype := config.get("dtype") or config.get("torch_dtype"):
        return 2 if "16" in str(dtype) else 4
    # BLOOMZ states no type. A layer has about 12 * hidden_size² weights, which gives an estimate.
    rough_count = (12 * shape.layers * shape.hidden_size + shape.vocab_size) * shape.hidden_size
    return 2 if weight_bytes < 3 * rough_count else 4


def _model_parts(
    spec: Spec, weight_count: float, shape: _ModelShape, on_gpu: bool
) -> dict[str, float]:
    hidden_size, layers, vocab_size = shape
    precision = getattr(spec, "precision", "auto")
    uses_bf16 = precision == "bf16" or (precision == "auto" and on_gpu)
    if not isinstance(spec, OptimizerOptions):
        return {"weights": weight_count * (2 if uses_bf16 else 4), "decoding": weight_count}

    is_lora = isinstance(spec, TrainingSpec) and spec.tuning == "lora"
    trained_count = weight_count * (0.01 if is_lora else 1)
    if isinstance(spec, AnnotatorSpec):
        trained_count, vocab_size = max(weight_count - vocab_size * hidden_size, 0), 0
    shard_count = spec.devices if isinstance(spec, TrainingSpec) and spec.sharding == "fsdp" else 1
    tokens = _GPU_BATCH_TOKENS if on_gpu else _CPU_BATCH_TOKENS
    value_bytes = 2 if uses_bf16 else 4  # of a number that a forward pass computes with
    optimizer_bytes = 4 * trained_count * (1 + _OPTIMIZER_STATES[spec.optimizer])
    if spec.optimizer == "rmsprop" and not is_lora:  # it copies one tensor at a time
        optimizer_bytes += 4 * vocab_size * hidden_size
    # A layer stores about 17 values per hidden unit for the backward pass. With gradient
    # checkpointing, each layer stores its input, and one layer at a time stores the rest.
    stored_values = layers + 17 if spec.gradient_checkpointing else 17 * layers
    logit_bytes = 6 * min(tokens * vocab_size, 2**28)
    parts = {
        "weights": weight_count * (value_bytes if is_lora else 4) / shard_count,
        "gradients and optimiser": optimizer_bytes / shard_count,
        "activations": tokens * hidden_size * stored_values * value_bytes + logit_bytes,
    }
    # Weights are cast to bf16 for each pass. Under FSDP they are also gathered for decoding.
    if shard_count > 1 or (uses_bf16 and not is_lora):
        parts["a working copy"] = weight_count * value_bytes
    if isinstance(spec, TrainingSpec) and spec.reference_dtype and not is_lora:
        reference_bytes = 2 if spec.reference_dtype == "bfloat16" else value_bytes
        parts["reference model"] = weight_count * reference_bytes
    return parts
