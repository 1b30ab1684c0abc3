"""Options for sampling, beam search and minimum Bayes risk (MBR) decoding."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from mtcore.core.errors import SpecError
from mtcore.core.options import Options, essential
from mtcore.metrics import METRICS, Utility


class MbrOptions(Options):
    """Draw several translations by ancestral sampling, and rank them by minimum Bayes risk."""

    samples: int = essential(8, ge=2, le=1024)
    """The number of translations to sample for each source."""
    utility: Utility = essential("chrf")
    """The metric that compares the samples with each other, or a weighted mix of metrics."""
    temperature: float = Field(0.7, gt=0, le=5)
    """The sampling temperature. Below 1, likely tokens are sampled more often."""
    epsilon: float = Field(0, ge=0, lt=1)
    """Never sample a token whose probability is below this. Epsilon sampling often uses 0.02."""
    aggregate: bool = False
    """Use reference aggregation, a fast approximation for hundreds of samples. It works with
    `chrf` and `comet`."""

    @model_validator(mode="after")
    def _utility_can_aggregate(self) -> Self:
        for name in self.utility_weights:
            if self.aggregate and not METRICS[name].can_aggregate():
                raise SpecError({"aggregate": f"{name} has no reference aggregation"})
        return self

    @property
    def utility_weights(self) -> dict[str, float]:
        return {self.utility: 1.0} if isinstance(self.utility, str) else self.utility


class DecodeOptions(MbrOptions):
    """How the test sets are translated."""

    strategy: Literal["beam", "greedy", "mbr"] = "beam"
    beams: int = Field(4, ge=1, le=64)

    @property
    def num_beams(self) -> int:
        """The number of beams to use where the text is decoded by a search."""
        return 1 if self.strategy == "greedy" else self.beams

    @model_validator(mode="before")
    @classmethod
    def _from_strategy_name(cls, value: Any) -> Any:
        return {"strategy": value} if isinstance(value, str) else value
