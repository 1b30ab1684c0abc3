"""What a finished run leaves in its output folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtcore.segments import Annotation

HELD_OUT = "held-out"  # the `test` of a training run that was given no test set


class Result(BaseModel):
    test: Any
    """The test set as the spec named it: a dataset id, or a path."""
    source_lang: str
    target_lang: str
    system: str
    metric: str
    score: float
    signature: str
    higher_is_better: bool
    trained_on: bool
    """The run optimised this metric, so its gain flatters."""
    segments: int


class Output(BaseModel):
    """One system's translation of one segment."""

    text: str
    annotation: Annotation | None
    """None if no span metric could score it."""
    scores: dict[str, float]


class Comparison(BaseModel):
    """One test segment, as every system translated it."""

    source: str
    reference: str | None
    source_lang: str
    target_lang: str
    outputs: dict[str, Output]
    gain: float | None
    """How much better `tuned` is than `base` here, by the summary's `gain_metric`."""


class TestSummary(BaseModel):
    test: Any
    span_metric: str | None
    gain_metric: str | None


class Summary(BaseModel):
    verdict: str
    """One or two plain sentences on how the run went."""
    kept_step: int | None
    """The checkpoint that is `tuned`; 0 is the base model, None a run that does not train."""
    stop_reason: str | None
    """Why a guard ended training early."""
    prompt: str
    tests: list[TestSummary]


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def results(self) -> Path:
        """A JSON list of Result."""
        return self.root / "results.json"

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"

    @property
    def model(self) -> Path:
        """The tuned model, as a Hugging Face folder."""
        return self.root / "model"

    def comparisons(self, index: int) -> Path:
        """JSON Lines of Comparison, for `Summary.tests[index]`."""
        return self.root / f"translations-{index}.jsonl"
