"""The reward of a batch of rollouts, by token or by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtcore.methods.rl import Reward
from mtcore.metrics.base import SpanMetric
from mtcore.run import Run
from mtcore.segments import Annotation, Hypothesis, Segment
from mtcore.training.advantages import standardize
from mtcore.training.token_rewards import partial_scores, span_rewards


@dataclass(frozen=True)
class Rewards:
    shaped: list[np.ndarray]  # what training sees: a reward for each token of each rollout
    values: dict[str, float]  # what the curves show, before any normalising
    tokens: list[np.ndarray] | None = None  # each token's own reward, at token level
    annotations: list[Annotation] | None = None
    sentences: list[float] | None = None


def reward(
    run: Run, options: Reward, segments: Sequence[Segment], rollouts: Sequence[Hypothesis]
) -> Rewards:
    shaped = [np.zeros(len(rollout.ids)) for rollout in rollouts]
    values: dict[str, float] = {}
    tokens = annotations = sentences = None
    if options.level == "token":
        tokens, annotations = _by_token(run, options, segments, rollouts)
        values["reward"] = float(np.concatenate(tokens).mean())
        shaped = _normalized(options, tokens)

    if name := options.metric if options.level == "sentence" else options.sentence_metric:
        metric = run.metric(name)
        sentences = metric.sentences(segments, [rollout.text for rollout in rollouts])
        values["sentence_reward" if tokens else "reward"] = float(np.mean(sentences))
        quality = metric.quality(sentences)
        # A model-based metric can like an empty or cut-off translation; they go below all others.
        broken = [not (rollout.finished and rollout.text) for rollout in rollouts]
        quality[broken] = min(quality.min() - quality.std(), 0)
        weight = options.sentence_weight if tokens else 1
        for row, score in zip(shaped, _normalized(options, [quality])[0], strict=True):
            row[-1] += weight * score
    return Rewards(shaped, values, tokens, annotations, sentences)


def _by_token(
    run: Run, options: Reward, segments: Sequence[Segment], rollouts: Sequence[Hypothesis]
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
    weights = run.pins.severity_maps[options.severity_map]
    return [
        span_rewards(
            s.text, s.ranges, rollout.finished, annotation, weights, options.omission_weight
        )
        for s, rollout, annotation in zip(spelled, rollouts, annotations, strict=True)
    ], annotations


def _normalized(options: Reward, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
    if not options.normalize:
        return [row.copy() for row in rows]
    return [row.clip(-options.clip, options.clip) for row in standardize(rows)]
