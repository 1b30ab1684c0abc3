from typing import Literal, Self

from pydantic import model_validator

from mtcore.errors import SpecError
from mtcore.spec import RunSpec


class TranslateSpec(RunSpec):
    """Decode and score the test sets with no training: the beam and MBR baselines."""

    title = "Translate"
    method: Literal["translate"] = "translate"

    @model_validator(mode="after")
    def _has_test(self) -> Self:
        if not any(self.data_uses()):
            raise SpecError({"test": "give at least one test set to translate"})
        return self
