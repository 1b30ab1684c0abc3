"""The optimiser and its schedule."""

from typing import Any

import torch
from transformers import get_scheduler

from mtcore.spec import Optimization, TrainingSpec

_LORA_FACTOR = 10  # adapters start from zero and are few, so they take larger steps
_SGD_FACTOR = 100  # its steps are the clipped gradient itself, which is spread over all weights


def learning_rate(spec: TrainingSpec, model: Any) -> float:
    """The default is inversely proportional to the width, which keeps an update's effect even."""
    rate = spec.base_learning_rate * 512 / max(model.get_output_embeddings().in_features, 512)
    if not model.config.model_type.endswith("t5"):
        rate /= 5  # T5's weights are far larger than those of other models
    return rate * (_LORA_FACTOR if spec.tuning == "lora" else 1)


def build_optimizer(
    spec: Optimization, weights: list[Any], default_rate: float, steps: int
) -> tuple[torch.optim.Optimizer, Any]:
    kinds: dict[str, tuple[Any, dict[str, bool]]] = {
        "adamw": (torch.optim.AdamW, {"fused": True}),
        "adam": (torch.optim.Adam, {"fused": True}),
        # Over all tensors at once, it would need one more copy of the weights.
        "rmsprop": (torch.optim.RMSprop, {"foreach": False}),
        "sgd": (torch.optim.SGD, {}),
    }
    kind, settings = kinds[spec.optimizer]
    rate = spec.learning_rate or default_rate * (_SGD_FACTOR if spec.optimizer == "sgd" else 1)
    optimizer = kind(weights, lr=rate, weight_decay=spec.weight_decay, **settings)
    warmup = steps // 20 if spec.warmup_steps is None else spec.warmup_steps
    name = "constant_with_warmup" if spec.schedule == "constant" else spec.schedule
    # One step on, or the first update would be made at a rate of 0.
    schedule = get_scheduler(name, optimizer, warmup + 1, steps + 1)
    optimizer._opt_called = True  # torch warns of a schedule that moves first
    schedule.step()
    return optimizer, schedule
