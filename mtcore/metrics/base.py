"""The base classes of metrics. Importing a metric never imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from mtcore.core.languages import Direction
from mtcore.core.options import Options
from mtcore.core.segments import Annotation, Segment
from mtcore.runtime.hub import ModelPin


@dataclass(frozen=True)
class CorpusScore:
    score: float
    signature: str  # everything that the score depends on, apart from the text
    sentences: list[float]  # the score of each segment
    statistics: list[list[float]]  # one row for each segment; see `Metric.reduce`

    @classmethod
    def from_mean(cls, scores: list[float], signature: str) -> Self:
        """A corpus score that is the mean of the sentence scores."""
        return cls(fmean(scores), signature, scores, [[score, 1] for score in scores])


class Measure:
    """The name, direction and scale of a score."""

    name: ClassVar[str]
    title: ClassVar[str]
    higher_is_better: ClassVar[bool] = True
    scale: ClassVar[float] = 1  # the width of the score's usual range

    @classmethod
    def normalize(cls, scores: ArrayLike) -> np.ndarray:
        """Rescale scores so that higher is better and the range is about 1 wide."""
        return np.asarray(scores) / (cls.scale if cls.higher_is_better else -cls.scale)

    @classmethod
    def gain(cls, before: ArrayLike, after: ArrayLike) -> np.ndarray:
        """The change in the metric's units. It is positive if `after` is better."""
        return np.subtract(after, before) if cls.higher_is_better else np.subtract(before, after)

    @classmethod
    def display(cls, score: float, signed: bool = False) -> str:
        """Format a score, with more decimals for a smaller scale."""
        decimals = 1 if cls.scale >= 100 else 2 if cls.scale > 1 else 3
        return f"{score:{'+' if signed else ''}.{decimals}f}"


class Metric(Measure, ABC):
    """Scores translations. A subclass must implement only `score_sentences`."""

    licence: ClassVar[str]
    needs_reference: ClassVar[bool] = True
    # If a span metric does not mark omissions, reinforcement learning infers them from the length.
    marks_omissions: ClassVar[bool] = False
    # Whether its score for one sentence is too coarse to rank sentences by. Where one metric must
    # be chosen from several, such a metric is chosen last.
    coarse_on_sentences: ClassVar[bool] = False
    max_tokens: ClassVar[int | None] = None  # a longer input is truncated
    # The key of `metric_options` that configures this metric, and the class of those options.
    # Metrics with the same key share one model.
    options_name: ClassVar[str | None] = None
    options_class: ClassVar[type[Options]] = Options

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or self.options_class()

    @property
    def cache_key(self) -> str | list[object]:
        """Everything that its scores depend on, apart from the text."""
        return [self.name, self.options] if self.options_name else self.name

    @property
    def model_name(self) -> str | None:
        """The name of the metric's model, if a user trained that model."""
        return None

    @classmethod
    def check_model(cls, pin: ModelPin) -> None:
        """Raise InputError if the model's files show that it belongs to another metric."""

    @classmethod
    def reduce(cls, totals: np.ndarray, target: str) -> float:
        """The corpus score for a sum of rows of `CorpusScore.statistics`, in language `target`."""
        score_sum, segment_count = totals
        return float(score_sum / segment_count)

    @abstractmethod
    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        """The score of each translation."""

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        """The score of a test set whose segments all have the same direction."""
        return CorpusScore.from_mean(self.score_sentences(segments, texts), self.name)

    def count_unreferenced(
        self, score: CorpusScore, direction: Direction, texts: Mapping[int, list[str]]
    ) -> CorpusScore:
        """The score with the text that a system wrote on lines whose reference is blank.

        `texts` lists those lines by the index of the nearest segment. Only sacreBLEU counts them.
        """
        return score

    def score_pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """A matrix in which [i, j] is the score of text i with text j as its reference."""
        pseudo_references = [Segment(segment.source, (text,), segment.direction) for text in texts]
        hypotheses = [text for text in texts for _ in texts]
        scores = self.score_sentences(pseudo_references * len(texts), hypotheses)
        return np.reshape(scores, (len(texts), len(texts)))

    def score_aggregated(
        self, segment: Segment, texts: Sequence[str], weights: np.ndarray
    ) -> np.ndarray:
        """Reference aggregation: each text's score against the weighted mean of all the texts."""
        raise NotImplementedError

    @classmethod
    def can_aggregate(cls) -> bool:
        return cls.score_aggregated is not Metric.score_aggregated

    def count_truncated(self, segments: Sequence[Segment], texts: Sequence[str]) -> int:
        """The number of translations whose input is longer than `max_tokens`."""
        return 0


@runtime_checkable
class SpanMetric(Protocol):
    """A metric that also marks where the errors are."""

    def annotate(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[Annotation]: ...
