"""What every metric declares and does. Importing a metric never imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from mtcore.core.options import Options
from mtcore.core.segments import Annotation, Segment
from mtcore.runtime.hub import ModelPin


@dataclass(frozen=True)
class CorpusScore:
    score: float
    signature: str  # everything that the score depends on besides the text
    sentences: list[float]
    statistics: list[list[float]]  # a row a segment; `Metric.reduce` scores any sum of rows

    @classmethod
    def mean(cls, scores: list[float], signature: str) -> Self:
        return cls(fmean(scores), signature, scores, [[score, 1] for score in scores])


class Measure:
    """What a score is called, and how it reads."""

    name: ClassVar[str]
    title: ClassVar[str]
    higher_is_better: ClassVar[bool] = True
    scale: ClassVar[float] = 1  # the width of its usual range

    @classmethod
    def normalize(cls, scores: Any) -> np.ndarray:
        """Scores on a common footing: higher is better, and the range is about 1 wide."""
        return np.asarray(scores) / (cls.scale if cls.higher_is_better else -cls.scale)

    @classmethod
    def gain(cls, before: Any, after: Any) -> Any:
        """In the metric's own units, and positive if `after` is the better."""
        return np.subtract(after, before) if cls.higher_is_better else np.subtract(before, after)

    @classmethod
    def display(cls, score: float, signed: bool = False) -> str:
        decimals = 1 if cls.scale >= 100 else 2 if cls.scale > 1 else 3
        return f"{score:{'+' if signed else ''}.{decimals}f}"


class Metric(Measure, ABC):
    licence: ClassVar[str]
    needs_reference: ClassVar[bool] = True
    marks_omissions: ClassVar[bool] = False  # if it marks errors and not these, RL infers them
    max_tokens: ClassVar[int | None] = None
    # The key of `metric_options` that configures this metric, and the class of those options.
    # Metrics with the same key share one model.
    options_name: ClassVar[str | None] = None
    options_class: ClassVar[type[Options]] = Options

    def __init__(self, options: Options | None = None) -> None:
        self.options: Any = options or self.options_class()

    @property
    def cache_key(self) -> Any:
        """Everything that its scores depend on, apart from the text."""
        return [self.name, self.options] if self.options_name else self.name

    @property
    def model_name(self) -> str | None:
        """Of a model that users have trained themselves."""
        return None

    @classmethod
    def check_model(cls, pin: ModelPin) -> None:
        """Raise InputError if it can be seen, without loading it, that this is another metric's."""

    @classmethod
    def reduce(cls, totals: np.ndarray, target: str) -> float:
        return float(totals[0] / totals[1])

    @abstractmethod
    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        """The score of each translation."""

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        """The score of a test set in one direction."""
        return CorpusScore.mean(self.score_sentences(segments, texts), self.name)

    def score_pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """[i, j] is the score of text i with text j as its reference."""
        against = [Segment(segment.source, (text,), segment.direction) for text in texts]
        scores = self.score_sentences(against * len(texts), [text for text in texts for _ in texts])
        return np.reshape(scores, (len(texts), len(texts)))

    def score_aggregated(
        self, segment: Segment, texts: Sequence[str], shares: np.ndarray
    ) -> np.ndarray:
        """Each text's score against one reference: the mean of all, weighted by `shares`."""
        raise NotImplementedError

    @classmethod
    def can_aggregate(cls) -> bool:
        return cls.score_aggregated is not Metric.score_aggregated

    def count_truncated(self, segments: Sequence[Segment], texts: Sequence[str]) -> int:
        """How many translations it cannot read whole, because of `max_tokens`."""
        return 0


@runtime_checkable
class SpanMetric(Protocol):
    """A metric that also says where the errors are."""

    def annotate(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[Annotation]: ...
