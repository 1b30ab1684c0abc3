"""Contrastive preference optimisation (Xu et al., 2024), a baseline of the severity paper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from mtcore.core.options import essential
from mtcore.core.segments import Hypothesis, Segment
from mtcore.methods.base import TrainingMethod
from mtcore.metrics import MetricName
from mtcore.run.mbr import Candidate, rank, sample_translations
from mtcore.run.penalties import damage_penalties
from mtcore.training.preference.events import show_pair
from mtcore.training.preference.pairs import (
    PreferenceExample,
    build_pairs,
    drop_sources_without_pairs,
    pair_ranks,
)
from mtcore.training.rounds import Round

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class CpoSpec(TrainingMethod):
    """Rank samples together with the reference, and train the model to prefer the best to the
    worst. For post-edits, it prefers the edit to the machine translation."""

    title = "CPO"

    method: Literal["cpo"] = "cpo"
    metric: MetricName = essential("chrf")
    """The metric that ranks the samples and the reference. A metric that uses the reference ranks
    the reference first."""
    samples: int = Field(2, ge=1, le=1024)
    """The number of translations to sample for each source."""
    temperature: float = Field(0.7, gt=0, le=5)
    """The sampling temperature."""
    beta: float = essential(0.1, gt=0, le=100)
    """The scale of the margin between the chosen and the rejected translation."""
    nll_weight: float = Field(1, ge=0, le=100)
    """The weight of the supervised loss on the chosen translation."""

    def references_needed_by(self) -> str | None:
        return "CPO"

    @property
    def base_learning_rate(self) -> float:
        return 3e-4

    def trained_on(self) -> list[str]:
        return [self.metric]

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.preference.updates import cpo_update

        round_ = Round(trainer)
        sources = round_.draw_sources()
        by_source = {
            segment: _post_edit_example(trainer, segment, drafts)
            for segment, drafts in trainer.data.post_edit_drafts(round_.rows).items()
        }
        if others := [segment for segment in sources if segment not in by_source]:
            by_source |= zip(others, self._ranked_examples(trainer, others), strict=True)
        examples = [by_source[segment] for segment in sources]
        for batch in round_.batches(drop_sources_without_pairs(examples, 1, trainer.run.reporter)):
            trainer.report(cpo_update(trainer, batch, self.beta, self.nll_weight))
            if trainer.should_show_samples:
                show_pair(trainer.run, trainer.step, batch[0])

    def _ranked_examples(self, trainer: Trainer, sources: list[Segment]) -> list[PreferenceExample]:
        """For each source, the best and the worst of its reference and its samples."""
        run, metric = trainer.run, trainer.run.metrics[self.metric]
        samples = sample_translations(
            run, sources, "training sources", self.samples, self.temperature
        )
        groups = [
            [_as_hypothesis(trainer, segment.references[0]), *group]
            for segment, group in zip(sources, samples, strict=True)
        ]
        group_size = self.samples + 1
        with run.reporter.stage(f"Rank training sources by {metric.title}"):
            segments = [segment for segment in sources for _ in range(group_size)]
            texts = [hypothesis.text for group in groups for hypothesis in group]
            scores = metric.normalize(metric.score_sentences(segments, texts))
            scores -= damage_penalties(self, segments, texts)
        best_and_worst = pair_ranks("bw", group_size)
        return [
            build_pairs(segment, rank(segment.source, group, group_scores), best_and_worst)
            for segment, group, group_scores in zip(
                sources, groups, scores.reshape(-1, group_size).tolist(), strict=True
            )
        ]


def _post_edit_example(trainer: Trainer, segment: Segment, drafts: list[str]) -> PreferenceExample:
    """The edit is preferred to each draft. A person made that choice, so no metric is needed."""
    edit = segment.references[0]
    ranking = [
        Candidate(_as_hypothesis(trainer, text), float(text == edit), is_degenerate=False)
        for text in dict.fromkeys([edit, *drafts])
    ]
    return build_pairs(segment, ranking, [(0, worse) for worse in range(1, len(ranking))])


def _as_hypothesis(trainer: Trainer, text: str) -> Hypothesis:
    return Hypothesis(tuple(trainer.policy.family.target_ids(text)), text, finished=True)
