"""The base class of the methods that train a translation model."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from mtcore.config.training import TrainingSpec

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class TrainingMethod(TrainingSpec):
    @abstractmethod
    def fit(self, trainer: "Trainer") -> None:
        """Train `trainer.policy`.

        The web process imports every method for its options, and must never load torch. So `fit`
        imports any module that needs torch when it is called.
        """
