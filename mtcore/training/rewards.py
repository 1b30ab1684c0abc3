"""The reward of a batch of rollouts, by token or by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mtcore.methods.rl import Reward
from mtcore.metrics.base import Metric, SpanMetric
from mtcore.run import Run
from mtcore.segments import Annotation, Hypothesis, Segment
from mtcore.training.advantages import standardize
from mtcore.training.token_rewards import partial_scores, span_rewards, with_shortfall


@dataclass(frozen=True)
class Rewards:
    shaped: list[np.ndarray]  # what training sees: a reward for each token of each rollout
    # A mixed-in sentence reward, to be added to the advantage of each of its rollout's tokens.
    # On the end token, it would reach the first ones only through a long and noisy horizon.
    bonus: np.ndarray
    values: dict[str, float]  # what the curves show, before any normalising
    tokens: list[np.ndarray] | None = None  # each token's own reward, at token level
    annotations: list[Annotation] | None = None
    sentences: list[float] | None = None


def reward(
    run: Run,
    options: Reward,
    segments: Sequence[Segment],
    rollouts: Sequence[Hypothesis],
    yardsticks: Sequence[str] = (),
) -> Rewards:
    """`yardsticks` has, for each rollout, a translation whose length it should come near."""
    bonus = np.zeros(len(rollouts))
    if options.level == "sentence":
        scores, quality = _by_sentence(run.metric(options.metric), segments, rollouts)
        [last] = _normalized(options, [quality])
        shaped = [
            np.append(np.zeros(len(r.ids) - 1), end) for r, end in zip(rollouts, last, strict=True)
        ]
        return Rewards(shaped, bonus, {"reward": fmean(scores)}, sentences=scores)

    tokens, annotations = _by_token(run, options, segments, rollouts, yardsticks)
    values, sentences = {"reward": float(np.concatenate(tokens).mean())}, None
    if options.sentence_metric:
        sentences, quality = _by_sentence(run.metric(options.sentence_metric), segments, rollouts)
        values["sentence_reward"] = fmean(sentences)
        bonus = options.sentence_weight * standardize([quality])[0]
    return Rewards(_normalized(options, tokens), bonus, values, tokens, annotations, sentences)


def _by_sentence(
    metric: Metric, segments: Sequence[Segment], rollouts: Sequence[Hypothesis]
) -> tuple[list[float], np.ndarray]:
    scores = metric.sentences(segments, [rollout.text for rollout in rollouts])
    quality = metric.quality(scores)
    # A metric can like an empty or cut-off translation, so they go below all others.
    broken = [not (rollout.finished and rollout.text) for rollout in rollouts]
    quality[broken] = min(quality.min() - quality.std(), 0)
    return scores, quality


def _by_token(
    run: Run,
    options: Reward,
    segments: Sequence[Segment],
    rollouts: Sequence[Hypothesis],
    yardsticks: Sequence[str],
) -> tuple[list[np.ndarray], list[Annotation] | None]:
    metric = run.metric(options.metric)
    spelled = [run.policy.spell(rollout.ids) for rollout in rollouts]
    if not isinstance(metric, SpanMetric):
        rows = [
            partial_scores(metric, segment, s.text, s.ranges)
            for segment, s in zip(segments, spelled, strict=True)
        ]
        for row, rollout in zip(rows, rollouts, strict=True):
            if not rollout.finished:
                row[-1] -= row.sum()  # a cut-off translation earns nothing in all
        return rows, None
    annotations = metric.annotate(segments, [s.text for s in spelled])
    if yardsticks:
        annotations = [
            with_shortfall(annotation, s.text, yardstick)
            for annotation, s, yardstick in zip(annotations, spelled, yardsticks, strict=True)
        ]
    weights = run.pins.severity_maps[options.severity_map]
    return [
        span_rewards(
            s.text, s.ranges, rollout.finished, annotation, weights, options.omission_weight
        )
        for s, rollout, annotation in zip(spelled, rollouts, annotations, strict=True)
    ], annotations


def _normalized(options: Reward, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
    if not options.normalize:
        return list(rows)
    return [row.clip(-options.clip, options.clip) for row in standardize(rows)]
