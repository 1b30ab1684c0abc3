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


class Estimate(NamedTuple):
    parts: dict[str, float]  # bytes, by what they are for
    unknown: list[str]  # models whose size could not be found

    @property
    def total(self) -> float:
        return sum(self.parts.values())


class _Shape(NamedTuple):
    hidden_size: int
    layers: int
    vocabulary: int


def estimate(spec: Spec, pins: Mapping[str, hub.ModelPin], on_gpu: bool) -> Estimate:
    parts, unknown = {"runtime": _RUNTIME_BYTES}, []
    for field, name in spec.model_uses().items():
        pin = pins.get(name)
        pin = pin and (pin.base or pin)
        if not (pin and pin.weight_bytes):
            unknown.append(name)
            continue
        config = hub.read_config(pin) if "config.json" in pin.files else {}
        shape = _shape(config.get("text_config", config))
        weight_count = pin.weight_bytes / _bytes_per_weight(config, shape, pin.weight_bytes)
        if field == "model":
            parts |= _model_parts(spec, weight_count, shape, on_gpu)
        elif not getattr(spec, "metric_device", False):
            parts["metrics"] = parts.get("metrics", 0) + 4 * weight_count
    return Estimate({name: size for name, size in parts.items() if size}, unknown)


def _shape(config: dict[str, Any]) -> _Shape:
    def first(*names: str) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), 0)

    layers = first("num_hidden_layers", "num_layers", "n_layer", "encoder_layers")
    layers *= 2 if config.get("is_encoder_decoder") else 1
    return _Shape(first("hidden_size", "d_model", "n_embd", "n_embed"), layers, first("vocab_size"))


def _bytes_per_weight(config: dict[str, Any], shape: _Shape, weight_bytes: int) -> int:
    if dtype := config.get("dtype") or config.get("torch_dtype"):
        return 2 if "16" in str(dtype) else 4
    # BLOOMZ states no type. A layer has about 12 * hidden_size² weights, which gives an estimate.
    rough_count = (12 * shape.layers * shape.hidden_size + shape.vocabulary) * shape.hidden_size
    return 2 if weight_bytes < 3 * rough_count else 4


def _model_parts(spec: Spec, weight_count: float, shape: _Shape, on_gpu: bool) -> dict[str, float]:
    hidden_size, layers, vocabulary = shape
    precision = getattr(spec, "precision", "auto")
    uses_bf16 = precision == "bf16" or (precision == "auto" and on_gpu)
    if not isinstance(spec, OptimizerOptions):
        return {"weights": weight_count * (2 if uses_bf16 else 4), "decoding": weight_count}

    is_lora = isinstance(spec, TrainingSpec) and spec.tuning == "lora"
    trained_count = weight_count * (0.01 if is_lora else 1)
    if isinstance(spec, AnnotatorSpec):
        trained_count, vocabulary = max(weight_count - vocabulary * hidden_size, 0), 0
    shard_count = spec.devices if isinstance(spec, TrainingSpec) and spec.sharding == "fsdp" else 1
    tokens = _GPU_BATCH_TOKENS if on_gpu else _CPU_BATCH_TOKENS
    bytes_per_activation = 2 + 34 / max(layers, 1) if spec.gradient_checkpointing else 34
    # Weights are cast to bf16 for each pass. Under FSDP they are also gathered for decoding.
    if shard_count > 1:
        working_copy_bytes = 2 if uses_bf16 else 4
    else:
        working_copy_bytes = 2 if uses_bf16 and not is_lora else 0
    parts = {
        "weights": weight_count * (2 if is_lora and uses_bf16 else 4) / shard_count,
        "gradients and optimiser": 4
        * trained_count
        * (1 + _OPTIMIZER_STATES[spec.optimizer])
        / shard_count,
        "a working copy": weight_count * working_copy_bytes,
        "activations": tokens
        * layers
        * hidden_size
        * bytes_per_activation
        * (1 if uses_bf16 else 2)
        + 6 * min(tokens * vocabulary, 2**28),
    }
    if spec.optimizer == "rmsprop" and not is_lora:  # it copies one tensor at a time
        parts["gradients and optimiser"] += 4 * vocabulary * hidden_size / shard_count
    if isinstance(spec, TrainingSpec) and spec.reference_dtype and not is_lora:
        parts["reference model"] = weight_count * (
            2 if uses_bf16 or spec.reference_dtype == "bfloat16" else 4
        )
    return parts
