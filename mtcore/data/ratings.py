"""Translations that someone has judged, by marking their errors or by correcting them."""

from itertools import groupby
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from mtcore.core.segments import MQM_PENALTY, Annotation, Omission, Segment, Severity, Span, worst
from mtcore.metrics.reference_spans import ReferenceSpans

MOST_PENALTY = 25  # MQM's cap on one segment
MOST_SPANS = 1000


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class Mark(BaseModel):
    """An error at `translation[start:end]`, in code points. An empty range is an omission."""

    start: int = Field(ge=0)
    end: int = Field(ge=0)
    severity: Annotated[Severity, BeforeValidator(_lower)]
    category: str = Field("", max_length=200)
    missing: str = Field("", max_length=10_000)
    """For an omission, what is left out."""

    @property
    def penalty(self) -> float:
        """Google's weights (Freitag et al. 2021), and xCOMET's for a critical error."""
        category = self.category.lower()
        if category.startswith("non-translation"):
            return MOST_PENALTY
        if (self.severity, category) == ("minor", "fluency/punctuation"):
            return 0.1
        return MQM_PENALTY[self.severity]


class Rating(BaseModel):
    translation: str
    spans: list[Mark] | None = Field(None, max_length=MOST_SPANS)
    """They may overlap. None for a post-edit, whose errors are what the edit changed."""
    system: str = ""
    doc: str = ""
    seg_id: str = ""
    rater: str = ""

    @model_validator(mode="after")
    def _spans_fit(self) -> Self:
        for span in self.spans or ():
            if not span.start <= span.end <= len(self.translation):
                raise ValueError(
                    f"the span from {span.start} to {span.end} does not fit "
                    f"a translation of {len(self.translation)} characters"
                )
        return self

    @property
    def is_post_edit(self) -> bool:
        """Its row's reference is this translation, corrected."""
        return self.spans is None

    def marks(self, segment: Segment) -> list[Mark]:
        if self.spans is not None:
            return self.spans
        [found] = ReferenceSpans().annotate([segment], [self.translation])
        return marks_of(found)

    def annotation(self, segment: Segment) -> Annotation:
        return flatten(self.marks(segment), len(self.translation))


def marks_of(annotation: Annotation) -> list[Mark]:
    return [Mark(start=s.start, end=s.end, severity=s.severity) for s in annotation.spans] + [
        Mark(start=lost.at, end=lost.at, severity=lost.severity, missing=lost.text)
        for lost in annotation.omissions
    ]


def flatten(marks: list[Mark], length: int) -> Annotation:
    """Where marks overlap, the worse one counts."""
    severities: list[Severity | None] = [None] * length
    for mark in marks:
        for index in range(mark.start, mark.end):
            severities[index] = worst(severities[index], mark.severity)
    spans, start = [], 0
    for severity, run in groupby(severities):
        end = start + len(list(run))
        if severity:
            spans.append(Span(start, end, severity))
        start = end
    omissions = [Omission(m.start, m.missing, m.severity) for m in marks if m.start == m.end]
    return Annotation(tuple(spans), tuple(omissions))
