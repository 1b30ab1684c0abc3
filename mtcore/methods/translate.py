"""The options of a run that translates and scores without training."""

from typing import Literal, Self

from pydantic import model_validator

from mtcore.config.base import RunSpec
from mtcore.core.errors import SpecError


class TranslateSpec(RunSpec):
    """Translate and score the test sets without training. Use it for beam and MBR baselines."""

    title = "Translate"
    method: Literal["translate"] = "translate"

    @model_validator(mode="after")
    def _has_test(self) -> Self:
        if not any(self.data_uses()):
            raise SpecError({"test": "give at least one test set to translate"})
        return self
