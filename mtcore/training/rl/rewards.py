"""The rewards of a batch of rollouts, per token or per sentence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mtcore.config.base import RunSpec
from mtcore.config.rl import RewardOptions
from mtcore.core.segments import Annotation, Hypothesis, Segment
from mtcore.metrics.base import Metric, SpanMetric
from mtcore.processing.integrity import mark_damage
from mtcore.run.context import RunContext
from mtcore.run.penalties import damage_penalties
from mtcore.training.rl.advantages import whiten
from mtcore.training.rl.rollouts import Rollouts
from mtcore.training.rl.token_rewards import (
    add_length_omission,
    add_untranslated_omissions,
    partial_scores,
    span_rewards,
)

# How far an empty or cut-off rollout is placed below complete ones that it would otherwise tie
# with, as a share of the metric's range.
_TIE_PENALTY = 0.1


@dataclass(frozen=True)
class Rewards:
    """Each list has one item per rollout."""

    per_token: list[np.ndarray]  # (tokens,) what training uses, after normalisation
    # (rollouts,) The added sentence reward, or zeros. It is added to the advantage of every token.
    # As a reward on the end token, it would reach the first tokens only weakly and noisily.
    sentence_bonus: np.ndarray
    stats: dict[str, float]  # means for the curves, before normalisation
    raw_per_token: list[np.ndarray] | None = None  # at token level, before normalisation
    annotations: list[Annotation] | None = None
    sentence_scores: list[float] | None = None


class RewardFunction:
    def __init__(
        self,
        run: RunContext[RunSpec],
        options: RewardOptions,
        translate_with_reference_model: Callable[[Sequence[Segment]], list[Hypothesis]],
    ) -> None:
        self._run, self._options = run, options
        self._metric = run.metrics[options.metric]
        self._translate_with_reference_model = translate_with_reference_model

    def find_error_spans(self, rollouts: Rollouts) -> list[Annotation] | None:
        """The errors in each rollout, or None if the reward does not come from error spans."""
        metric = self._metric
        infers_omissions = self._options.infer_omissions and not metric.marks_omissions
        if self._options.level != "token" or not isinstance(metric, SpanMetric):
            return None
        texts = [rollout.text for rollout in rollouts.hypotheses]
        annotations = metric.annotate(rollouts.flat_segments, texts)
        if infers_omissions:
            length_references = self._length_references(rollouts.segments)
            annotations = [
                add_length_omission(annotation, text, length_references[row // rollouts.group_size])
                for row, (annotation, text) in enumerate(zip(annotations, texts, strict=True))
            ]
        if self._run.spec.protect_text:
            annotations = list(map(mark_damage, annotations, rollouts.flat_segments, texts))
        penalizes_untranslated = self._options.penalize_untranslated
        if penalizes_untranslated is None:  # it stops a language model copying, but costs T5 chrF
            penalizes_untranslated = not self._run.policy.network.has_encoder
        if penalizes_untranslated:
            sources = [segment.source for segment in rollouts.flat_segments]
            annotations = list(map(add_untranslated_omissions, annotations, texts, sources))
        return annotations

    def compute(self, rollouts: Rollouts, annotations: list[Annotation] | None) -> Rewards:
        """`annotations` is the result of `find_error_spans`."""
        if self._options.level == "sentence":
            return self._sentence_level(rollouts)
        if annotations:
            raw = self._severity_rewards(rollouts, annotations)
        else:
            raw = self._partial_score_rewards(rollouts)
        stats = {"reward": float(np.concatenate(raw).mean())}
        bonus, scores = np.zeros(len(raw)), None
        if self._options.sentence_metric:
            metric = self._run.metrics[self._options.sentence_metric]
            scores, sentence_rewards = _sentence_rewards(metric, rollouts, self._damage(rollouts))
            stats["sentence_reward"] = fmean(scores)
            # A rollout is compared with the others of its source, or else with the whole batch.
            group_size = rollouts.group_size if rollouts.group_size > 1 else len(raw)
            whitened = [whiten([group])[0] for group in sentence_rewards.reshape(-1, group_size)]
            bonus = self._options.sentence_weight * np.concatenate(whitened)
        return Rewards(self._normalize(raw), bonus, stats, raw, annotations, scores)

    def _sentence_level(self, rollouts: Rollouts) -> Rewards:
        """The end token gets the sentence's reward, and all other tokens get 0."""
        scores, sentence_rewards = _sentence_rewards(self._metric, rollouts, self._damage(rollouts))
        [normalized] = self._normalize([sentence_rewards])
        per_token = [
            np.append(np.zeros(len(rollout.ids) - 1), reward)
            for rollout, reward in zip(rollouts.hypotheses, normalized, strict=True)
        ]
        no_bonus = np.zeros(len(per_token))
        return Rewards(per_token, no_bonus, {"reward": fmean(scores)}, sentence_scores=scores)

    def _severity_rewards(
        self, rollouts: Rollouts, annotations: list[Annotation]
    ) -> list[np.ndarray]:
        severity_map = self._run.pins.severity_maps[self._options.severity_map]
        return [
            span_rewards(
                rollout.text,
                self._run.policy.decode_with_offsets(rollout.ids).offsets,
                rollout.finished,
                annotation,
                severity_map,
                self._options.omission_weight,
            )
            for rollout, annotation in zip(rollouts.hypotheses, annotations, strict=True)
        ]

    def _partial_score_rewards(self, rollouts: Rollouts) -> list[np.ndarray]:
        rows, hypotheses = [], rollouts.hypotheses
        for segment, rollout in zip(rollouts.flat_segments, hypotheses, strict=True):
            offsets = self._run.policy.decode_with_offsets(rollout.ids).offsets
            rows.append(partial_scores(self._metric, segment, rollout.text, offsets))
        for row, penalty in zip(rows, self._damage(rollouts), strict=True):
            row[-1] -= penalty * self._metric.scale
        pairs = list(zip(rows, hypotheses, strict=True))
        # The rewards of an empty or cut-off rollout add up to 0, or to less if 0 would be a tie.
        is_tie = any(rollout.is_complete and np.isclose(row.sum(), 0) for row, rollout in pairs)
        total = -_TIE_PENALTY * self._metric.scale if is_tie else 0
        for row, rollout in pairs:
            if not rollout.is_complete:
                row[-1] += total - row.sum()
        return rows

    def _damage(self, rollouts: Rollouts) -> np.ndarray:
        texts = [rollout.text for rollout in rollouts.hypotheses]
        return damage_penalties(self._run.spec, rollouts.flat_segments, texts)

    def _length_references(self, segments: list[Segment]) -> list[str]:
        """Each segment's shortest reference, or else the reference model's translation."""
        unreferenced = [segment for segment in segments if not segment.references]
        hypotheses = self._translate_with_reference_model(unreferenced) if unreferenced else []
        # A translation that was cut off has probably repeated itself, so its length is ignored.
        texts = (hypothesis.text if hypothesis.finished else "" for hypothesis in hypotheses)
        return [min(segment.references, key=len, default="") or next(texts) for segment in segments]

    def _normalize(self, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        if not self._options.normalize:
            return list(rows)
        return [row.clip(-self._options.clip, self._options.clip) for row in whiten(rows)]


def _sentence_rewards(
    metric: Metric, rollouts: Rollouts, penalties: np.ndarray
) -> tuple[list[float], np.ndarray]:
    """The metric's scores, and the rewards made from them. Shapes: (rollouts,)."""
    texts = [rollout.text for rollout in rollouts.hypotheses]
    scores = metric.score_sentences(rollouts.flat_segments, texts)
    rewards = metric.normalize(scores) - penalties
    # A metric can give an empty or cut-off translation a good score, but it must rank last.
    margin = rewards.std() if rewards.std() > 1e-8 else _TIE_PENALTY
    incomplete = [not rollout.is_complete for rollout in rollouts.hypotheses]
    rewards[incomplete] = min(rewards.min() - margin, 0)
    return scores, rewards
