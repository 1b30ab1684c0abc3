"""What a finished run leaves in its output folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from mtcore.core.languages import Direction
from mtcore.core.segments import Annotation, Segment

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
    own_name: str | None = None
    """Which trained annotator gave the score, if one did."""

    def titled(self, title: str) -> str:
        return f"{title} {self.own_name}" if self.own_name else title


class SegmentFields(BaseModel):
    source: str
    reference: str | None
    source_lang: str
    target_lang: str

    @classmethod
    def of(cls, segment: Segment, **fields: Any) -> Self:
        return cls(
            source=segment.source,
            reference=segment.reference,
            source_lang=segment.direction.source,
            target_lang=segment.direction.target,
            **fields,
        )

    @property
    def segment(self) -> Segment:
        references = (self.reference,) if self.reference else ()
        return Segment(self.source, references, Direction(self.source_lang, self.target_lang))


class Output(BaseModel):
    """One system's translation of one segment."""

    text: str
    annotation: Annotation | None
    """None if no span metric could score it."""
    scores: dict[str, float] = {}
    tokens: list[tuple[int, int]] | None = None
    """Each token's start and end in the text; None for an outside system."""
    finished: bool = True


class SegmentOutputs(SegmentFields):
    """One segment, as every system translated it."""

    outputs: dict[str, Output]
    gain: float | None = None
    """How much better the last system is than the first, by the summary's `gain_metric`."""


class DetectionCount(BaseModel):
    flagged: int
    of: int


class TestSummary(BaseModel):
    test: Any
    systems: list[str]
    span_metric: str | None
    gain_metric: str | None
    span_model: str | None = None
    """Which trained annotator marked the errors, if one did."""
    caught: dict[str, DetectionCount] = {}
    """For an annotator, how many planted errors of each kind it flagged, and false alarms."""


class Summary(BaseModel):
    verdict: str
    """One or two plain sentences on how the run went."""
    tests: list[TestSummary]
    kept_step: int | None = None
    """The checkpoint that is `tuned`; 0 is the base model, None a run that does not train."""
    stop_reason: str | None = None
    """Why a guard ended training early."""
    export_error: str | None = None
    """How the saved model differs from the checkpoint, if it does."""
    prompt: str | None = None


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

    def translations(self, index: int) -> Path:
        """JSON Lines of Comparison, for `Summary.tests[index]`."""
        return self.root / f"translations-{index}.jsonl"

    def profiles(self, index: int) -> Path:
        """JSON: each system's analysis.Profile."""
        return self.root / f"profiles-{index}.json"

    def sentence_scores(self, index: int) -> Path:
        """For each metric, an array of (systems, segments)."""
        return self.root / f"sentence-scores-{index}.npz"

    @property
    def in_use_file(self) -> Path:
        """The cached stages that the run depends on until it has finished."""
        return self.root / "cached-stages.txt"

    @property
    def launch(self) -> Path:
        """The folder's format version, the spec with every default written out, and its pins."""
        return self.root / "launch.json"
