"""Segments, and the errors marked in their translations."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from mtcore.core.languages import Direction
from mtcore.core.options import Options

Severity = Literal["minor", "major", "critical"]
SEVERITIES: tuple[Severity, ...] = ("minor", "major", "critical")  # mildest first
MQM_PENALTY: dict[Severity, int] = {"minor": 1, "major": 5, "critical": 10}


def worst(*severities: Severity | None) -> Severity | None:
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
    """A translation as the model wrote it. `ids` has the end token, and no forced language tag."""

    ids: tuple[int, ...]
    text: str
    finished: bool  # false if it was cut off at the length limit

    @property
    def is_complete(self) -> bool:
        """Whether it is neither empty nor cut off."""
        return self.finished and bool(self.text)


@dataclass(frozen=True, slots=True)
class Span:
    """An error at `text[start:end]`, in code points of the exact text that was scored."""

    start: int
    end: int
    severity: Severity
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Omission:
    """Something missing at offset `at` of the translation; `text` is what should be there."""

    at: int
    text: str
    severity: Severity


@dataclass(frozen=True, slots=True)
class Annotation:
    """What a span metric found in one translation. Spans are in order and do not overlap."""

    spans: tuple[Span, ...] = ()
    omissions: tuple[Omission, ...] = ()
    unscored_from: int | None = None  # where the metric's length limit cut the text off

    @property
    def severities(self) -> list[Severity]:
        return [span.severity for span in self.spans] + [lost.severity for lost in self.omissions]


class SeverityMap(Options):
    """The reward of a token, by the severity of the error it is part of."""

    correct: float
    minor: float
    major: float
    critical: float

    def weight(self, severity: Severity | None) -> float:
        weight: float = getattr(self, severity or "correct")
        return weight


# Table 3 of the severity-rewards paper.
SEVERITY_MAPS = {
    "graded": SeverityMap(correct=8, minor=4, major=2, critical=1),
    "mqm": SeverityMap(correct=0, minor=-1, major=-5, critical=-25),
    "reversed_mqm": SeverityMap(correct=25, minor=5, major=1, critical=0),
    "reversed_graded": SeverityMap(correct=-1, minor=-2, major=-4, critical=-8),
    "binary": SeverityMap(correct=1, minor=-1, major=-1, critical=-1),
}
