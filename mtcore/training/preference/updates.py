"""The DPO and CPO updates. A translation is scored once, even if it is in several pairs."""

from collections.abc import Sequence

from torch import Tensor

from mtcore.training.accumulation import LossFunction, Scores
from mtcore.training.losses import preference_loss, preference_margin
from mtcore.training.preference.log_probs import chosen_and_rejected, sum_log_probs
from mtcore.training.preference.pairs import PreferenceExample
from mtcore.training.trainer import Trainer

_MIN_MARGIN = 1e-3  # a smaller margin may be only rounding error, and does not count as correct


def dpo_update(
    trainer: Trainer, batch: Sequence[tuple[PreferenceExample, Tensor]], beta: float
) -> dict[str, float]:
    """One DPO step. Each example comes with log π_ref(y|x) of its candidates."""
    examples = [example for example, _ in batch]
    reference_log_probs = [log_probs for _, log_probs in batch]
    pair_count = _pair_count(examples)

    def loss(indices: list[int], scores: Scores) -> dict[str, Tensor]:
        log_ratios = [
            sum_log_probs(targets) - reference_log_probs[index]
            for index, targets in zip(indices, scores, strict=True)
        ]
        chosen, rejected = chosen_and_rejected([examples[i] for i in indices], log_ratios)
        stats = _margin_stats(preference_margin(chosen, rejected, beta), pair_count)
        return stats | {"reward": beta * chosen.sum() / pair_count}

    return _update(trainer, examples, loss)


def cpo_update(
    trainer: Trainer, examples: Sequence[PreferenceExample], beta: float, nll_weight: float
) -> dict[str, float]:
    """One CPO step: the DPO loss with no reference model, plus the chosen side's cross-entropy."""
    pair_count, token_count = _pair_count(examples), _chosen_token_count(examples)

    def loss(indices: list[int], scores: Scores) -> dict[str, Tensor]:
        log_probs = list(map(sum_log_probs, scores))
        chosen, rejected = chosen_and_rejected([examples[i] for i in indices], log_probs)
        stats = _margin_stats(preference_margin(chosen, rejected, beta), pair_count)
        nll = -chosen.sum() / token_count
        return stats | {"loss": stats["loss"] + nll_weight * nll, "nll": nll}

    return _update(trainer, examples, loss)


def _update(
    trainer: Trainer, examples: Sequence[PreferenceExample], loss: LossFunction
) -> dict[str, float]:
    segments = [example.segment for example in examples]
    stats = trainer.update(segments, [example.targets for example in examples], loss)
    return stats | {"length": _chosen_token_count(examples) / _pair_count(examples)}


def _margin_stats(margins: Tensor, pair_count: int) -> dict[str, Tensor]:
    """A micro-batch's part of the means over the whole batch's `pair_count` pairs."""
    return {
        "loss": preference_loss(margins).sum() / pair_count,
        "margin": margins.sum() / pair_count,
        "accuracy": (margins > _MIN_MARGIN).sum() / pair_count,
    }


def _pair_count(examples: Sequence[PreferenceExample]) -> int:
    return sum(len(example.pairs) for example in examples)


def _chosen_token_count(examples: Sequence[PreferenceExample]) -> int:
    return sum(len(example.targets[chosen]) for example in examples for chosen, _ in example.pairs)
