"""The optimiser, its default learning rate, and its learning-rate schedule."""

from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler
from transformers import get_scheduler

from mtcore.config.training import OptimizerOptions, TrainingSpec

_LORA_FACTOR = 10  # LoRA has few weights and starts from zero, so it needs larger steps
_SGD_FACTOR = 100  # an SGD step is the clipped gradient itself, which is small for each weight

_OPTIMIZERS: dict[str, tuple[Any, dict[str, bool]]] = {
    "adamw": (torch.optim.AdamW, {"fused": True}),
    "adam": (torch.optim.Adam, {"fused": True}),
    # With `foreach`, RMSprop needs memory for one more copy of the weights.
    "rmsprop": (torch.optim.RMSprop, {"foreach": False}),
    "sgd": (torch.optim.SGD, {}),
}


def default_learning_rate(spec: TrainingSpec, model: Any) -> float:
    """Inversely proportional to the hidden size, so a step has a similar effect in any model."""
    rate = spec.base_learning_rate * 512 / max(model.get_output_embeddings().in_features, 512)
    if not model.config.model_type.endswith("t5"):
        rate /= 5  # T5's weights are much larger than those of other models
    return rate * (_LORA_FACTOR if spec.tuning == "lora" else 1)


def build_optimizer(
    options: OptimizerOptions, weights: list[Any], default_rate: float
) -> torch.optim.Optimizer:
    optimizer_class, settings = _OPTIMIZERS[options.optimizer]
    if options.optimizer == "sgd":
        default_rate *= _SGD_FACTOR
    rate = options.learning_rate or default_rate
    return optimizer_class(weights, lr=rate, weight_decay=options.weight_decay, **settings)


def build_scheduler(
    options: OptimizerOptions, optimizer: Any, total_steps: int, completed_steps: int = 0
) -> LRScheduler:
    """A scheduler that has set the learning rate for the step after `completed_steps`."""
    warmup = total_steps // 20 if options.warmup_steps is None else options.warmup_steps
    name = "constant_with_warmup" if options.schedule == "constant" else options.schedule
    # The schedule is shifted by one step. Otherwise the first update would have a rate of 0.
    scheduler = get_scheduler(name, optimizer, warmup + 1, total_steps + 1)
    optimizer._opt_called = True  # or torch warns that the scheduler stepped first
    scheduler.last_epoch = completed_steps
    scheduler.step()
    return scheduler
