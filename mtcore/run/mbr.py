"""Minimum Bayes risk (MBR): rank a source's samples by how well each agrees with all the others.

This is section 2 of Yang et al. (2024); `methods/dpo_mbr.py` has the full citation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtcore.config.base import RunSpec
from mtcore.config.decoding import MbrOptions
from mtcore.core.segments import Hypothesis, Segment
from mtcore.core.text import is_copy, words
from mtcore.metrics.base import Metric
from mtcore.run.context import RunContext
from mtcore.run.penalties import damage_penalties
from mtcore.run.policy_cache import AdvanceProgress, cached_map
from mtcore.runtime.distributed import world


@dataclass(frozen=True)
class Candidate:
    hypothesis: Hypothesis
    score: float
    is_degenerate: bool  # empty, truncated or untranslated; it ranks last whatever its score

    @property
    def sort_key(self) -> tuple[bool, float]:
        return not self.is_degenerate, round(self.score, 9)


def sample_translations(
    run: RunContext[RunSpec],
    segments: Sequence[Segment],
    label: str,
    count: int,
    temperature: float,
    epsilon: float = 0,
) -> list[list[Hypothesis]]:
    """`count` samples for each segment. `label` names the segments in the progress display."""
    seed = run.spec.seed
    return cached_map(
        run,
        f"Sample {label}",
        [segment.without_references() for segment in segments],
        ["samples", run.loader.cache_key(), count, temperature, epsilon, seed],
        list[Hypothesis],
        lambda chunk, chunk_index, advance: run.policy.sample(
            chunk, count, temperature, epsilon, seed + (chunk_index << 32), advance
        ),
    )


def rank_by_mbr(
    run: RunContext[RunSpec],
    segments: Sequence[Segment],
    samples: Sequence[Sequence[Hypothesis]],
    label: str,
    options: MbrOptions,
) -> list[list[Candidate]]:
    """Each segment's samples, best first. The references are not used."""
    items = [
        (segment.without_references(), [hypothesis.text for hypothesis in group])
        for segment, group in zip(segments, samples, strict=True)
    ]
    utilities = []  # (metrics, segments, samples)
    for name in options.utility_weights:
        metric = run.metrics[name]
        scores = cached_map(
            run,
            f"Rank {label} by {metric.title}",
            items,
            ["utilities", metric.cache_key, options.aggregate],
            list[float],
            partial(_chunk_utilities, metric, options.aggregate),
        )
        utilities.append(metric.normalize(scores))
    mixed = np.average(utilities, axis=0, weights=list(options.utility_weights.values()))
    mixed -= [damage_penalties(run.spec, [segment] * len(texts), texts) for segment, texts in items]
    return list(map(rank, (segment.source for segment in segments), samples, mixed))


def sample_and_rank(
    run: RunContext[RunSpec], segments: Sequence[Segment], label: str, options: MbrOptions
) -> list[list[Candidate]]:
    samples = sample_translations(
        run, segments, label, options.samples, options.temperature, options.epsilon
    )
    return rank_by_mbr(run, segments, samples, label, options)


def expected_utilities(
    metric: Metric, segment: Segment, texts: Sequence[str], aggregate: bool = False
) -> list[float]:
    """Equation 1: each text's mean utility, with every text as the reference in turn.

    A text is also compared with itself, and a text that was sampled twice counts twice.
    """
    distinct, inverse, counts = np.unique(
        np.array(texts, object), return_inverse=True, return_counts=True
    )
    if aggregate:
        utilities = metric.score_aggregated(segment, distinct.tolist(), counts / len(texts))
    else:
        utilities = metric.score_pairwise(segment, distinct.tolist()) @ counts / len(texts)
    return utilities[inverse].tolist()


def rank(source: str, hypotheses: Sequence[Hypothesis], scores: Sequence[float]) -> list[Candidate]:
    """The hypotheses as candidates, best first."""
    # A source that has only capitalised words may be a name, and then a copy of it is correct.
    needs_translation = any(not word[0].isupper() for word in words(source))
    candidates = [
        Candidate(
            hypothesis,
            float(score),
            is_degenerate=not hypothesis.is_complete
            or (needs_translation and is_copy(source, hypothesis.text)),
        )
        for hypothesis, score in zip(hypotheses, scores, strict=True)
    ]
    return sorted(candidates, key=lambda candidate: candidate.sort_key, reverse=True)


def _chunk_utilities(
    metric: Metric,
    aggregate: bool,
    chunk: Sequence[tuple[Segment, list[str]]],
    _chunk_index: int,
    advance: AdvanceProgress,
) -> list[list[float]]:
    process_count = world.size

    def score(segment: Segment, texts: list[str]) -> list[float]:
        advance(process_count)  # only the main process reports, and the others keep pace with it
        return expected_utilities(metric, segment, texts, aggregate)

    return world.map_across_ranks(lambda shard: [score(*item) for item in shard], chunk)
