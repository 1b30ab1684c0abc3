"""Translations that a person has rated, either by marking their errors or by correcting them."""

from itertools import groupby
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from mtcore.core.segments import (
    MQM_PENALTY,
    Annotation,
    Omission,
    Segment,
    Severity,
    Span,
    worst_severity,
)
from mtcore.data.limits import MAX_SEGMENT_CHARACTERS
from mtcore.metrics.reference_spans import ReferenceSpans

MAX_PENALTY = 25  # MQM's maximum penalty for one segment.
MAX_SPANS = 1000
MAX_CATEGORY_CHARACTERS = 200


def _lowercase(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class Mark(BaseModel):
    """An error at `translation[start:end]`, in code points. An empty range is an omission."""

    start: int = Field(ge=0)
    end: int = Field(ge=0)
    severity: Annotated[Severity, BeforeValidator(_lowercase)]
    category: str = Field("", max_length=MAX_CATEGORY_CHARACTERS)
    missing: str = Field("", max_length=MAX_SEGMENT_CHARACTERS)
    """For an omission, the text that the translation leaves out."""

    @property
    def penalty(self) -> float:
        """Uses Google's weights (Freitag et al. 2021), and xCOMET's for a critical error."""
        category = self.category.lower()
        if category.startswith("non-translation"):
            return MAX_PENALTY
        if (self.severity, category) == ("minor", "fluency/punctuation"):
            return 0.1
        return MQM_PENALTY[self.severity]


class Rating(BaseModel):
    translation: str
    spans: list[Mark] | None = Field(None, max_length=MAX_SPANS)
    """The errors, which may overlap. None for a post-edit: the edit shows where its errors are."""
    system: str = ""
    doc: str = ""
    seg_id: str = ""
    rater: str = ""

    @model_validator(mode="after")
    def _check_span_offsets(self) -> Self:
        for span in self.spans or ():
            if not span.start <= span.end <= len(self.translation):
                raise ValueError(
                    f"the span from {span.start} to {span.end} does not fit "
                    f"a translation of {len(self.translation)} characters"
                )
        return self

    @property
    def is_post_edit(self) -> bool:
        """Whether the row's reference is a corrected version of this translation."""
        return self.spans is None

    def marks(self, segment: Segment) -> list[Mark]:
        if self.spans is not None:
            return self.spans
        [annotation] = ReferenceSpans().annotate([segment], [self.translation])
        return annotation_to_marks(annotation)

    def annotation(self, segment: Segment) -> Annotation:
        return marks_to_annotation(self.marks(segment), len(self.translation))


def annotation_to_marks(annotation: Annotation) -> list[Mark]:
    spans = [
        Mark(start=span.start, end=span.end, severity=span.severity) for span in annotation.spans
    ]
    omissions = [
        Mark(start=omission.at, end=omission.at, severity=omission.severity, missing=omission.text)
        for omission in annotation.omissions
    ]
    return spans + omissions


def marks_to_annotation(marks: list[Mark], text_length: int) -> Annotation:
    """Converts marks to spans that do not overlap. In an overlap, the worse severity is kept."""
    severities: list[Severity | None] = [None] * text_length
    for mark in marks:
        for index in range(mark.start, mark.end):
            severities[index] = worst_severity(severities[index], mark.severity)
    spans = []
    start = 0
    for severity, characters in groupby(severities):
        end = start + len(list(characters))
        if severity:
            spans.append(Span(start, end, severity))
        start = end
    omissions = [
        Omission(mark.start, mark.missing, mark.severity)
        for mark in marks
        if mark.start == mark.end
    ]
    return Annotation(tuple(spans), tuple(omissions))
