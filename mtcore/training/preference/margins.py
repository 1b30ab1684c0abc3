"""Reward margins on held-out pairs: figure 2 of the DPO-MBR paper."""

from collections.abc import Sequence

from torch import Tensor

from mtcore.reporting.events import Margins
from mtcore.training.losses import preference_margin
from mtcore.training.preference.log_probs import chosen_and_rejected, sentence_log_probs
from mtcore.training.preference.pairs import PreferenceExample
from mtcore.training.trainer import Trainer


class HeldOutMargins:
    """Create it before the first step. Margins are always relative to the starting model."""

    def __init__(
        self, trainer: Trainer, examples: Sequence[PreferenceExample], beta: float
    ) -> None:
        self._trainer, self._beta = trainer, beta
        self._examples = [example for example in examples if example.pairs]
        self._start = sentence_log_probs(trainer.policy, self._examples)
        self._emit(self._start)

    def report(self) -> None:
        self._emit(sentence_log_probs(self._trainer.policy, self._examples))

    def _emit(self, log_probs: list[Tensor]) -> None:
        if self._examples:
            log_ratios = [now - start for now, start in zip(log_probs, self._start, strict=True)]
            margins = preference_margin(
                *chosen_and_rejected(self._examples, log_ratios), self._beta
            )
            event = Margins(step=self._trainer.step, margins=margins.tolist())
            self._trainer.run.reporter.emit(event)
