"""The results, the summary and the other files that a finished run writes."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, PlainSerializer

from mtcore.core.languages import Direction
from mtcore.core.segments import Annotation, Segment

HELD_OUT = "held-out"  # the `test` of a training run that was given no test set
HELD_OUT_LABEL = "the held-out data"

# JSON has no NaN or infinity. This type writes them as null, and reads null back as NaN.
FloatOrNaN = Annotated[
    float,
    BeforeValidator(lambda value: math.nan if value is None else value),
    PlainSerializer(lambda value: value if math.isfinite(value) else None, when_used="json"),
]


class Result(BaseModel):
    """One system's score by one metric on one test set."""

    test: Any
    """The test set as the spec named it: a dataset id, or a path."""
    source_lang: str
    target_lang: str
    system: str
    metric: str
    score: FloatOrNaN
    signature: str
    """The metric's settings, followed by the decoding settings if a model was run."""
    higher_is_better: bool
    trained_on: bool
    """True if training optimised this metric. Its gain is then probably too optimistic."""
    segments: int
    own_name: str | None = None
    """The name of the trained annotator that gave the score, if one did."""

    @property
    def metric_signature(self) -> str:
        """The metric's own settings. Two scores are comparable only if these are equal."""
        return self.signature.partition("|decode:")[0]

    @property
    def engine(self) -> str:
        """The engine that decoded the translations. It is empty for an outside system."""
        return self.signature.partition("|engine:")[2]

    def title_with_annotator(self, title: str) -> str:
        """The metric's title, followed by the annotator's name if there is one."""
        return f"{title} {self.own_name}" if self.own_name else title


class SegmentFields(BaseModel):
    """The source side of a segment, for the models that add translations to it."""

    source: str
    reference: str | None
    source_lang: str
    target_lang: str

    @classmethod
    def from_segment(cls, segment: Segment, **fields: Any) -> Self:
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
    """The marked errors, or None if no span metric could score the translation."""
    scores: dict[str, float] = {}
    tokens: list[tuple[int, int]] | None = None
    """The token offsets in the text, or None for an outside system."""
    finished: bool = True
    """False if the translation was cut off at the length limit."""


class SegmentOutputs(SegmentFields):
    """One segment, with the translation of each system."""

    outputs: dict[str, Output]
    gain: float | None = None
    """How much better the last system is than the first, by the summary's `gain_metric`."""
    number: int | None = None
    """The segment's position in its test set, from 1. If it is None, no segment was left out, and
    the position is that of the line in its file."""


class DetectionCount(BaseModel):
    """An annotator marked an error in `flagged` out of `of` examples."""

    flagged: int
    of: int


class TestSummary(BaseModel):
    """The systems and the metrics of one test set."""

    test: Any
    systems: list[str]
    span_metric: str | None
    gain_metric: str | None
    span_model: str | None = None
    """The name of the trained annotator that marked the errors, if one did."""
    caught: dict[str, DetectionCount] = {}
    """For an annotator: its detections of each type of synthetic error, and its false alarms."""
    left_out: int = 0
    """The number of segments that were not scored, because an earlier run trained on them."""
    left_out_digest: str | None = None
    """Two runs scored the same segments of a test set only if this is equal."""

    @staticmethod
    def left_out_fields(rows: list[int]) -> dict[str, Any]:
        digest = hashlib.sha256(str(rows).encode()).hexdigest()[:16] if rows else None
        return {"left_out": len(rows), "left_out_digest": digest}


class Summary(BaseModel):
    """The outcome of a run."""

    verdict: str
    """One or two plain sentences that describe the outcome."""
    tests: list[TestSummary]
    kept_step: int | None = None
    """The step of the `tuned` checkpoint. It is 0 for the base model, and None if the run does not
    train."""
    stop_reason: str | None = None
    """Why a guard ended training early."""
    export_error: str | None = None
    """How the saved model differs from the checkpoint, if it does."""
    prompt: str | None = None
    dev_left_out: int = 0
    """The number of dev segments that were not used, because an earlier run trained on them."""


@dataclass(frozen=True)
class RunFolder:
    """The paths of the files in a run's output folder."""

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
        """JSON Lines of SegmentOutputs, for `Summary.tests[index]`."""
        return self.root / f"translations-{index}.jsonl"

    def profiles(self, index: int) -> Path:
        """A JSON object with the statistics of each system; see `analysis/system_stats.py`."""
        return self.root / f"profiles-{index}.json"

    def sentence_scores(self, index: int) -> Path:
        """For each metric, an array of shape (systems, segments)."""
        return self.root / f"sentence-scores-{index}.npz"

    @property
    def in_use_file(self) -> Path:
        """Lists the cache entries that must be kept until the run has finished."""
        return self.root / "cached-stages.txt"

    @property
    def launch(self) -> Path:
        """The folder's format version, the spec with every default written out, and its pins."""
        return self.root / "launch.json"
