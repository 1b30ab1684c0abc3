"""What a run reports while it works. As JSON, a number that is not finite becomes null."""

from typing import Literal

from pydantic import BaseModel

from mtcore.core.segments import Annotation
from mtcore.reporting.results import Result, SegmentFields, SegmentOutputs, Summary


class Stage(BaseModel):
    type: Literal["stage"] = "stage"
    name: str
    state: Literal["started", "finished", "stopped"]
    cached: bool = False
    seconds: float = 0


class Progress(BaseModel):
    """How far the named stage is; at most about one a second."""

    type: Literal["progress"] = "progress"
    stage: str
    done: int
    total: int


class Step(BaseModel):
    """One training step, counted from 1. The names in `values` depend on the method."""

    type: Literal["step"] = "step"
    step: int
    values: dict[str, float | None]


class TokenReward(BaseModel):
    """Ranges may overlap or be empty; the end token's is empty, at the end of the text."""

    start: int
    end: int
    reward: float


class Sample(SegmentFields):
    label: str
    """What the translation is to the method: `rollout`, `chosen`, `rejected` or `held-out`."""
    text: str
    annotation: Annotation | None
    tokens: list[TokenReward] = []
    score: float | None = None


class Samples(BaseModel):
    """A few of a step's translations, with their errors marked by `span_metric`."""

    type: Literal["samples", "held_out"] = "samples"
    """`held_out` has the same sentences at each checkpoint."""
    step: int
    span_metric: str | None
    span_model: str | None = None
    samples: list[Sample]


class Check(BaseModel):
    """The guard's look at the held-out slice; step 0 is the base model."""

    type: Literal["check"] = "check"
    step: int
    metric: str | None
    values: dict[str, float]
    """`score` by `metric`, `length_ratio`, and shares: `repeating`, `copied`, `wrong_language`."""
    faults: list[str]
    kept: bool


class Margins(BaseModel):
    """DPO's reward margin on each held-out pair, at one checkpoint."""

    type: Literal["margins"] = "margins"
    step: int
    margins: list[float | None]


class Ranked(BaseModel):
    text: str
    utility: float
    flawed: bool


class Ranking(SegmentFields):
    samples: list[Ranked]
    """Best first."""
    pairs: list[tuple[int, int]]
    """Chosen and rejected, as places in `samples`."""


class Rankings(BaseModel):
    """The first sources of a DPO-MBR round, with their samples and the pairs made of them."""

    type: Literal["rankings"] = "rankings"
    step: int
    rankings: list[Ranking]


class Note(BaseModel):
    type: Literal["note"] = "note"
    level: Literal["info", "warning"]
    message: str


class Checkpoint(BaseModel):
    """From here the run can go on, if it is stopped."""

    type: Literal["checkpoint"] = "checkpoint"
    step: int
    name: str


class Finished(BaseModel):
    """The last event of a run that succeeded; its output folder is complete."""

    type: Literal["finished"] = "finished"
    summary: Summary
    results: list[Result]


class Answer(BaseModel):
    """A translation that was asked of a finished run."""

    type: Literal["answer"] = "answer"
    segment: SegmentOutputs


class Failed(BaseModel):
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
