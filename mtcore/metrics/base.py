"""What every metric declares and does. Importing a metric never imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from mtcore.options import Options
from mtcore.segments import Annotation, Segment


class ModelOptions(Options):
    """The options of a metric that is a model."""

    model: str


@dataclass(frozen=True)
class MetricModel:
    """A metric's weights on disk, and the name and revision that its signature gives."""

    folder: Path
    label: str


@dataclass(frozen=True)
class CorpusScore:
    score: float
    signature: str
    sentences: list[float]


class Metric(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    licence: ClassVar[str]
    higher_is_better: ClassVar[bool] = True
    needs_reference: ClassVar[bool] = True
    max_tokens: ClassVar[int | None] = None
    # The field of `metric_options` that configures it, and that field's type.
    configured_by: ClassVar[tuple[str, type[Options]] | None] = None

    def __init__(self, options: Any = None, model: MetricModel | None = None) -> None:
        self.options = options
        self.weights = model

    @abstractmethod
    def sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        """The score of each translation."""

    @abstractmethod
    def signature(self, segments: Sequence[Segment]) -> str:
        """Everything that a score depends on besides the text."""

    def corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        scores = self.sentences(segments, texts)
        return CorpusScore(fmean(scores), self.signature(segments), scores)

    def pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """[i, j] is the score of text i with text j as its reference."""
        against = [Segment(segment.source, (text,), segment.direction) for text in texts]
        scores = self.sentences(against * len(texts), [text for text in texts for _ in texts])
        return np.reshape(scores, (len(texts), len(texts)))

    def overflows(self, segments: Sequence[Segment], texts: Sequence[str]) -> int:
        """How many translations it cannot read whole, because of `max_tokens`."""
        return 0


@runtime_checkable
class SpanMetric(Protocol):
    """A metric that also says where the errors are."""

    def annotate(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[Annotation]: ...
