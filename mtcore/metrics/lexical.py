"""The base class of the metrics that sacreBLEU computes. They ignore inline codes."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest

import numpy as np
from sacrebleu.metrics.base import Metric as SacreBleuMetric

from mtcore.core.inline_codes import remove_inline_codes
from mtcore.core.languages import Direction, standardize_language
from mtcore.core.segments import Segment
from mtcore.metrics.base import CorpusScore, Metric
from mtcore.runtime.heartbeat import heartbeat

# sacreBLEU holds the n-grams of all the references that it is given: 55 KB for each sentence.
_CHUNK_SEGMENTS = 64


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
            .sentence_score(remove_inline_codes(text), _references(segment))
            .score
            for segment, text in zip(segments, texts, strict=True)
        ]

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        target = segments[0].direction.target
        corpus_scorer = _cached_scorer(type(self), target, sentence_level=False)
        sentence_scorer = _cached_scorer(type(self), target, sentence_level=True)
        statistics = []
        # sacreBLEU's public methods would extract the statistics twice: once for the corpus
        # score, and once for the sentence scores.
        for start in range(0, len(segments), _CHUNK_SEGMENTS):
            chunk = slice(start, start + _CHUNK_SEGMENTS)
            references = list(zip_longest(*map(_references, segments[chunk])))
            hypotheses = list(map(remove_inline_codes, texts[chunk]))
            statistics += corpus_scorer._extract_corpus_statistics(hypotheses, references)
            heartbeat()
        reference_counts = {len(segment.references) for segment in segments}
        corpus_scorer.num_refs = reference_counts.pop() if len(reference_counts) == 1 else -1
        return CorpusScore(
            score=corpus_scorer._aggregate_and_compute(statistics).score,
            signature=str(corpus_scorer.get_signature()),
            sentences=[sentence_scorer._compute_score_from_stats(row).score for row in statistics],
            statistics=statistics,
        )

    def count_unreferenced(
        self, score: CorpusScore, direction: Direction, texts: Mapping[int, list[str]]
    ) -> CorpusScore:
        # No rows are added, so that the bootstrap resamples stay paired with other systems'.
        statistics = list(score.statistics)
        for row, lines in texts.items():
            extra = self.score_corpus([Segment("", ("",), direction)] * len(lines), lines)
            statistics[row] = np.sum([statistics[row], *extra.statistics], 0).tolist()
        total = self.reduce(np.sum(statistics, 0), direction.target)
        return replace(score, score=total, statistics=statistics)


def _references(segment: Segment) -> list[str]:
    return list(map(remove_inline_codes, segment.references))


@cache
def _cached_scorer(
    metric_class: type[LexicalMetric], target: str, *, sentence_level: bool
) -> SacreBleuMetric:
    return metric_class.build_scorer(standardize_language(target), sentence_level)
