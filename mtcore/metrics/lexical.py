"""What the sacreBLEU metrics share."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np

from mtcore.core.languages import primary
from mtcore.core.segments import Segment
from mtcore.metrics.base import CorpusScore, Metric


class LexicalMetric(Metric):
    licence = "Apache-2.0"
    scale = 100

    @staticmethod
    @abstractmethod
    def scorer(target: str, sentence: bool) -> Any:
        """sacreBLEU's scorer for a target language, for single sentences or a corpus."""

    @classmethod
    def reduce(cls, totals: np.ndarray, target: str) -> float:
        return _scorer(cls, target, False)._compute_score_from_stats(totals.tolist()).score

    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        return [
            _scorer(type(self), segment.direction.target, True)
            .sentence_score(text, segment.references)
            .score
            for segment, text in zip(segments, texts, strict=True)
        ]

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        # Statistics are taken once and reduced twice; the public calls would take them twice.
        target = segments[0].direction.target
        whole, single = (_scorer(type(self), target, sentence) for sentence in (False, True))
        references = list(zip_longest(*(segment.references for segment in segments)))
        statistics = whole._extract_corpus_statistics(texts, references)
        return CorpusScore(
            whole._aggregate_and_compute(statistics).score,
            str(whole.get_signature()),
            [single._compute_score_from_stats(row).score for row in statistics],
            statistics,
        )


@cache
def _scorer(metric: type[LexicalMetric], target: str, sentence: bool) -> Any:
    return metric.scorer(primary(target), sentence)
