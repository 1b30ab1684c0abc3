"""Segments, and the errors marked in their translations."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from mtcore.core.languages import Direction
from mtcore.core.options import Options

Severity = Literal["minor", "major", "critical"]
SEVERITIES: tuple[Severity, ...] = ("minor", "major", "critical")  # least severe first
MQM_PENALTY: dict[Severity, int] = {"minor": 1, "major": 5, "critical": 10}


def worst_severity(*severities: Severity | None) -> Severity | None:
    return max(filter(None, severities), key=SEVERITIES.index, default=None)


@dataclass(frozen=True, slots=True)
class Segment:
    source: str
    references: tuple[str, ...]
    direction: Direction

    @property
    def reference(self) -> str | None:
        return self.references[0] if self.references else None

    def without_references(self) -> Self:
        return replace(self, references=())


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """A model's translation. `ids` includes the end token, but not a forced language tag."""

    ids: tuple[int, ...]
    text: str
    finished: bool  # false if it was cut off at the length limit

    @property
    def is_complete(self) -> bool:
        """Whether it is neither empty nor cut off."""
        return self.finished and bool(self.text)


@dataclass(frozen=True, slots=True)
class Translation:
    """A whole segment's translation, made from one hypothesis for each of its sentences."""

    text: str
    finished: bool  # false if any sentence was cut off at the length limit
    token_offsets: list[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Span:
    """An error at `text[start:end]`, in code points of the exact text that was scored."""

    start: int
    end: int
    severity: Severity
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Omission:
    """The translation is missing `text` at character offset `at`."""

    at: int
    text: str
    severity: Severity


@dataclass(frozen=True, slots=True)
class Annotation:
    """The errors that a span metric found in one text. Spans are sorted and do not overlap."""

    spans: tuple[Span, ...] = ()
    omissions: tuple[Omission, ...] = ()
    unscored_from: int | None = None  # the offset at which the metric truncated the text

    @property
    def severities(self) -> list[Severity]:
        errors: list[Span | Omission] = [*self.spans, *self.omissions]
        return [error.severity for error in errors]


class SeverityMap(Options):
    """The reward of a token, by the severity of the error that contains it."""

    correct: float
    minor: float
    major: float
    critical: float

    def weight(self, severity: Severity | None) -> float:
        weight: float = getattr(self, severity or "correct")
        return weight


# Table 3 of Ramos et al. (2024), https://arxiv.org/abs/2411.05986.
SEVERITY_MAPS = {
    "graded": SeverityMap(correct=8, minor=4, major=2, critical=1),
    "mqm": SeverityMap(correct=0, minor=-1, major=-5, critical=-25),
    "reversed_mqm": SeverityMap(correct=25, minor=5, major=1, critical=0),
    "reversed_graded": SeverityMap(correct=-1, minor=-2, major=-4, critical=-8),
    "binary": SeverityMap(correct=1, minor=-1, major=-1, critical=-1),
}
