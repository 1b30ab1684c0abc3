"""The events that a run reports. In JSON, a number that is not finite is written as null."""

from typing import Literal

from pydantic import BaseModel

from mtcore.core.segments import Annotation
from mtcore.reporting.results import FloatOrNaN, Result, SegmentFields, SegmentOutputs, Summary


class Stage(BaseModel):
    """A stage of the run has started, has finished, or was stopped before it finished."""

    type: Literal["stage"] = "stage"
    name: str
    state: Literal["started", "finished", "stopped"]
    cached: bool = False
    seconds: float = 0


class Progress(BaseModel):
    """The progress of the named stage. It is sent at most about once a second."""

    type: Literal["progress"] = "progress"
    stage: str
    done: int
    total: int
    skipped: int = 0
    """How many of `done` took no time, because a checkpoint or the cache had them."""


class Step(BaseModel):
    """One training step, counted from 1. The names in `values` depend on the method."""

    type: Literal["step"] = "step"
    step: int
    values: dict[str, float | None]


class TokenReward(BaseModel):
    """A token's offsets and its reward.

    Offsets may overlap or be empty. The end token has an empty range at the end of the text.
    """

    start: int
    end: int
    reward: FloatOrNaN


class Sample(SegmentFields):
    """One translation that was made during training."""

    label: str
    """The role of the translation: `rollout`, `chosen`, `rejected` or `held-out`."""
    text: str
    annotation: Annotation | None
    tokens: list[TokenReward] = []
    score: float | None = None


class Samples(BaseModel):
    """A few of a step's translations, with their errors marked by `span_metric`."""

    type: Literal["samples", "held_out"] = "samples"
    """A `held_out` event has the same sources at each checkpoint."""
    step: int
    span_metric: str | None
    span_model: str | None = None
    samples: list[Sample]


class Check(BaseModel):
    """The result of validation on the held-out data. Step 0 is the base model."""

    type: Literal["check"] = "check"
    step: int
    metric: str | None
    values: dict[str, FloatOrNaN]
    """The `score` by `metric`, the `length_ratio`, and the shares of translations that are
    `repeating`, `copied` or in the `wrong_language`."""
    faults: list[str]
    """The ways in which this checkpoint is worse than the base model."""
    kept: bool
    """True if this checkpoint is the one to keep, so far."""


class Margins(BaseModel):
    """DPO's reward margin on each held-out pair, at one checkpoint."""

    type: Literal["margins"] = "margins"
    step: int
    margins: list[float | None]


class Ranked(BaseModel):
    """One sample with its expected utility."""

    text: str
    utility: FloatOrNaN
    flawed: bool
    """True if the sample is degenerate: empty, cut off or copied from the source."""


class Ranking(SegmentFields):
    """The samples of one source, and the preference pairs that were made from them."""

    samples: list[Ranked]
    """The best sample comes first."""
    pairs: list[tuple[int, int]]
    """The chosen and the rejected sample of each pair, as indices into `samples`."""


class Rankings(BaseModel):
    """The rankings of the first sources of a DPO-MBR round."""

    type: Literal["rankings"] = "rankings"
    step: int
    rankings: list[Ranking]


class Note(BaseModel):
    """A message for the user."""

    type: Literal["note"] = "note"
    level: Literal["info", "warning"]
    message: str


class Checkpoint(BaseModel):
    """A checkpoint was saved. If the run is stopped, it can resume from this checkpoint."""

    type: Literal["checkpoint"] = "checkpoint"
    step: int
    name: str


class Finished(BaseModel):
    """The last event of a run that succeeded. Its output folder is complete."""

    type: Literal["finished"] = "finished"
    summary: Summary
    results: list[Result]


class Answer(BaseModel):
    """The translations of one typed text by a finished run's models."""

    type: Literal["answer"] = "answer"
    segment: SegmentOutputs


class Failed(BaseModel):
    """The command failed, or one typed text could not be translated."""

    type: Literal["failed"] = "failed"
    message: str


Event = (
    Stage
    | Progress
    | Step
    | Samples
    | Check
    | Margins
    | Rankings
    | Note
    | Checkpoint
    | Finished
    | Answer
    | Failed
)
