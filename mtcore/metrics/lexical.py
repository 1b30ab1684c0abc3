"""The base class of the metrics that sacreBLEU computes."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

import numpy as np
from sacrebleu.metrics.base import Metric as SacreBleuMetric

from mtcore.core.languages import primary_language
from mtcore.core.segments import Segment
from mtcore.metrics.base import CorpusScore, Metric


class LexicalMetric(Metric):
    licence = "Apache-2.0"
    scale = 100

    @staticmethod
    @abstractmethod
    def build_scorer(target: str, sentence_level: bool) -> SacreBleuMetric:
        """sacreBLEU's scorer for a target language, either for single sentences or for a corpus."""

    @classmethod
    def reduce(cls, totals: np.ndarray, target: str) -> float:
        scorer = _cached_scorer(cls, target, sentence_level=False)
        return scorer._compute_score_from_stats(totals.tolist()).score

    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        return [
            _cached_scorer(type(self), segment.direction.target, sentence_level=True)
            .sentence_score(text, segment.references)
            .score
            for segment, text in zip(segments, texts, strict=True)
        ]

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        target = segments[0].direction.target
        corpus_scorer = _cached_scorer(type(self), target, sentence_level=False)
        sentence_scorer = _cached_scorer(type(self), target, sentence_level=True)
        references = list(zip_longest(*(segment.references for segment in segments)))
        # sacreBLEU's public methods would extract the statistics twice: once for the corpus
        # score, and once for the sentence scores.
        statistics = corpus_scorer._extract_corpus_statistics(texts, references)
        return CorpusScore(
            score=corpus_scorer._aggregate_and_compute(statistics).score,
            signature=str(corpus_scorer.get_signature()),
            sentences=[sentence_scorer._compute_score_from_stats(row).score for row in statistics],
            statistics=statistics,
        )


@cache
def _cached_scorer(
    metric_class: type[LexicalMetric], target: str, *, sentence_level: bool
) -> SacreBleuMetric:
    return metric_class.build_scorer(primary_language(target), sentence_level)
