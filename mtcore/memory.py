"""About how much memory a run needs on each device, from its models' files alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mtcore import hub
from mtcore.methods.annotator import AnnotatorSpec
from mtcore.methods.rl import RlSpec
from mtcore.spec import Optimization, Spec, TrainingSpec

_RUNTIME = 0.7e9  # Python, torch and its kernels
_MOMENTS = {"adamw": 2, "adam": 2, "rmsprop": 1, "sgd": 0}
_PASS_TOKENS = {False: 1024, True: 4096}  # in a full pass, on a CPU and on a GPU


class Estimate(NamedTuple):
    parts: dict[str, float]  # bytes, by what they are for
    unknown: list[str]  # models whose size could not be found

    @property
    def total(self) -> float:
        return sum(self.parts.values())


class _Shape(NamedTuple):
    width: int
    layers: int
    vocabulary: int


def estimate(spec: Spec, pins: Mapping[str, hub.ModelPin], on_gpu: bool) -> Estimate:
    parts, unknown = {"runtime": _RUNTIME}, []
    for field, name in spec.model_uses().items():
        pin = pins.get(name)
        pin = pin and (pin.base or pin)
        if not (pin and pin.weight_bytes):
            unknown.append(name)
            continue
        config = hub.config_of(pin) if "config.json" in pin.files else {}
        shape = _shape(config.get("text_config", config))
        count = pin.weight_bytes / _bytes_a_weight(config, shape, pin.weight_bytes)
        if field == "model":
            parts |= _model(spec, count, shape, on_gpu)
        elif not getattr(spec, "metric_device", False):
            parts["metrics"] = parts.get("metrics", 0) + 4 * count
    return Estimate({name: size for name, size in parts.items() if size}, unknown)


def _shape(config: dict[str, Any]) -> _Shape:
    def first(*names: str) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), 0)

    layers = first("num_hidden_layers", "num_layers", "n_layer", "encoder_layers")
    layers *= 2 if config.get("is_encoder_decoder") else 1
    return _Shape(first("hidden_size", "d_model", "n_embd", "n_embed"), layers, first("vocab_size"))


def _bytes_a_weight(config: dict[str, Any], shape: _Shape, weight_bytes: int) -> int:
    if dtype := config.get("dtype") or config.get("torch_dtype"):
        return 2 if "16" in str(dtype) else 4
    # BLOOMZ states none. A layer has about 12 squares of weights, so the files' size tells.
    rough_count = (12 * shape.layers * shape.width + shape.vocabulary) * shape.width
    return 2 if weight_bytes < 3 * rough_count else 4


def _model(spec: Spec, count: float, shape: _Shape, on_gpu: bool) -> dict[str, float]:
    width, layers, vocabulary = shape
    precision = getattr(spec, "precision", "auto")
    half = precision == "bf16" or (precision == "auto" and on_gpu)
    if not isinstance(spec, Optimization):
        return {"weights": count * (2 if half else 4), "decoding": count}

    is_lora = isinstance(spec, TrainingSpec) and spec.tuning == "lora"
    trained = count * (0.01 if is_lora else 1)
    if isinstance(spec, AnnotatorSpec):
        trained, vocabulary = max(count - vocabulary * width, 0), 0
    shared = spec.devices if isinstance(spec, TrainingSpec) and spec.sharding == "fsdp" else 1
    tokens = _PASS_TOKENS[on_gpu]
    kept = 2 + 34 / max(layers, 1) if spec.gradient_checkpointing else 34  # bytes a hidden unit
    parts = {
        "weights": count * (2 if is_lora and half else 4) / shared,
        "gradients and optimiser": 4 * trained * (1 + _MOMENTS[spec.optimizer]) / shared,
        # Cast for each pass, or under FSDP gathered for decoding.
        "a working copy": count * (2 if half else 4 * (shared > 1)) * (not is_lora or shared > 1),
        "activations": tokens * layers * width * kept * (1 if half else 2)
        + 6 * min(tokens * vocabulary, 2**28),
    }
    if spec.optimizer == "rmsprop" and not is_lora:  # it copies one tensor at a time
        parts["gradients and optimiser"] += 4 * vocabulary * width / shared
    if isinstance(spec, RlSpec) and not is_lora:
        parts["reference model"] = count * (2 if half or spec.half_reference else 4)
    return parts
