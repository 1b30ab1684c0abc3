"""Sends examples of rollouts to the run's page."""

from collections.abc import Sequence

from mtcore.config.base import RunSpec
from mtcore.config.rl import RewardOptions
from mtcore.core.segments import Annotation
from mtcore.reporting.events import Sample, TokenReward
from mtcore.run.context import RunContext
from mtcore.training.rl.rewards import Rewards
from mtcore.training.rl.rollouts import Rollouts
from mtcore.training.sample_events import emit_samples

_ROLLOUTS_SHOWN = 3


def show_rollouts(
    run: RunContext[RunSpec],
    step: int,
    rollouts: Rollouts,
    rewards: Rewards,
    options: RewardOptions,
) -> None:
    """Show the first rollouts, with the reward of each token before normalisation."""
    segments = rollouts.flat_segments[:_ROLLOUTS_SHOWN]
    hypotheses = rollouts.hypotheses[:_ROLLOUTS_SHOWN]
    annotations: Sequence[Annotation | None]
    span_metric: str | None
    if rewards.annotations:
        annotations, span_metric = rewards.annotations, options.metric
    else:
        annotations = run.metrics.annotate(segments, [rollout.text for rollout in hypotheses])
        span_metric = run.metrics.span_metric(rollouts.segments)
    samples = []
    for row, (segment, rollout) in enumerate(zip(segments, hypotheses, strict=True)):
        sample = Sample.from_segment(
            segment, label="rollout", text=rollout.text, annotation=annotations[row]
        )
        if rewards.sentence_scores:
            sample.score = rewards.sentence_scores[row]
        if rewards.raw_per_token:
            offsets = run.policy.decode_with_offsets(rollout.ids).offsets
            sample.tokens = [
                TokenReward(start=start, end=end, reward=reward)
                for (start, end), reward in zip(offsets, rewards.raw_per_token[row], strict=True)
            ]
        samples.append(sample)
    emit_samples(run, step, samples, span_metric)
