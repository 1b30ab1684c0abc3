"""Minimum Bayes risk: rank a source's samples by how well each agrees with all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtcore.group import group
from mtcore.metrics.base import Metric
from mtcore.run import Run
from mtcore.segments import Hypothesis, Segment
from mtcore.spec import Sampling
from mtcore.stages import Advance
from mtcore.text import is_copy, words


@dataclass(frozen=True)
class Candidate:
    hypothesis: Hypothesis
    score: float
    flawed: bool  # empty, cut off or left untranslated, whatever its score says

    @property
    def standing(self) -> tuple[bool, float]:
        return not self.flawed, round(self.score, 9)


def expected_utilities(
    metric: Metric, segment: Segment, texts: Sequence[str], aggregate: bool = False
) -> list[float]:
    """Equation 1: a sample counts as its own evidence, and duplicates keep their weight."""
    distinct, position, counts = np.unique(
        np.array(texts, object), return_inverse=True, return_counts=True
    )
    if aggregate:
        return metric.against_mean(segment, distinct.tolist(), counts / len(texts))[
            position
        ].tolist()
    return (metric.pairwise(segment, distinct.tolist()) @ counts / len(texts))[position].tolist()


def rank(source: str, hypotheses: Sequence[Hypothesis], scores: Sequence[float]) -> list[Candidate]:
    """Best first."""
    # A source of capitalised words alone may be a name, and right as it stands.
    has_common_word = any(not word[0].isupper() for word in words(source))
    candidates = [
        Candidate(
            hypothesis,
            float(score),
            not (hypothesis.finished and hypothesis.text)
            or (has_common_word and is_copy(source, hypothesis.text)),
        )
        for hypothesis, score in zip(hypotheses, scores, strict=True)
    ]
    return sorted(candidates, key=lambda candidate: candidate.standing, reverse=True)


def draw_samples(
    run: Run,
    segments: Sequence[Segment],
    count: int,
    temperature: float,
    epsilon: float,
    label: str,
) -> list[list[Hypothesis]]:
    seed = run.spec.seed
    return run.stage(
        f"Sample {label}",
        _sources(segments),
        ["samples", run.policy_key(), count, temperature, epsilon, seed],
        list[Hypothesis],
        lambda part, number, advance: run.policy.sample(
            part, count, temperature, epsilon, seed + (number << 32), advance
        ),
    )


def _sources(segments: Sequence[Segment]) -> list[Segment]:
    return [Segment(segment.source, (), segment.direction) for segment in segments]


def sample_and_rank(
    run: Run, segments: Sequence[Segment], options: Sampling, label: str
) -> list[list[Candidate]]:
    """References play no part."""
    samples = draw_samples(
        run, segments, options.samples, options.temperature, options.epsilon, label
    )
    texts = [[hypothesis.text for hypothesis in drawn] for drawn in samples]
    groups = list(zip(_sources(segments), texts, strict=True))

    def utilities(name: str) -> np.ndarray:
        metric = run.metric(name)

        def build(part: Sequence[Any], _: int, advance: Advance) -> list[list[float]]:
            def score(segment: Segment, texts: list[str], stands_for: int) -> list[float]:
                advance(stands_for)
                return expected_utilities(metric, segment, texts, options.aggregate)

            size = group.size
            return group.share(lambda own: [score(a, b, size) for a, b in own], part)

        inputs = ["utilities", run.metric_key(name), options.aggregate]
        stage = f"Rank {label} by {metric.title}"
        return metric.quality(run.stage(stage, groups, inputs, list[float], build))

    weights = options.utility_weights
    mixed = np.average(
        [utilities(name) for name in weights], axis=0, weights=list(weights.values())
    )
    return list(map(rank, (segment.source for segment in segments), samples, mixed))
