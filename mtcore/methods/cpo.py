from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from mtcore.mbr import Candidate, draw_samples, rank
from mtcore.metrics import MetricName
from mtcore.options import essential
from mtcore.segments import Hypothesis, Segment
from mtcore.spec import TrainingSpec
from mtcore.training.pairs import Preferences, pair_ranks, preferences, show_pair, usable

if TYPE_CHECKING:
    from mtcore.training.trainer import Trainer


class CpoSpec(TrainingSpec):
    """Prefer the best of samples and the reference to the worst, or a post-edit to its draft."""

    title = "CPO"

    method: Literal["cpo"] = "cpo"
    metric: MetricName = essential("chrf")
    """Ranks the samples and the reference. One that reads the reference will put it first."""
    samples: int = Field(2, ge=1, le=1024)
    """Translations drawn for each source."""
    temperature: float = Field(0.7, gt=0, le=5)
    beta: float = essential(0.1, gt=0, le=100)
    """Scales the margin between the two sides."""
    nll_weight: float = Field(1, ge=0, le=100)
    """The weight of the supervised loss on the chosen side."""

    def references_for(self) -> str | None:
        return "CPO"

    @property
    def base_learning_rate(self) -> float:
        return 3e-4

    def trained_on(self) -> list[str]:
        return [self.metric]

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.preference import cpo_update

        sources = trainer.sources(trainer.total_steps)
        edits = trainer.data.edits(sources)
        examples = {
            segment: _edit_over(trainer, segment, drafts) for segment, drafts in edits.items()
        }
        if rest := [segment for segment in sources if segment not in edits]:
            examples |= zip(rest, self._ranked(trainer, rest), strict=True)
        batches = trainer.batches(usable(trainer.run, [examples[one] for one in sources], 1))
        for step in trainer.steps():
            batch = next(batches)
            trainer.report(cpo_update(trainer, batch, self.beta, self.nll_weight))
            if trainer.shows_samples:
                show_pair(trainer.run, step, batch[0])

    def _ranked(self, trainer: Trainer, sources: list[Segment]) -> list[Preferences]:
        run, metric = trainer.run, trainer.run.metric(self.metric)
        samples = draw_samples(run, sources, self.samples, self.temperature, 0, "training sources")
        groups = [
            [_written(trainer, segment.references[0]), *group]
            for segment, group in zip(sources, samples, strict=True)
        ]
        size = self.samples + 1
        with run.reporter.stage(f"Rank training sources by {metric.title}"):
            texts = [hypothesis.text for group in groups for hypothesis in group]
            scores = metric.quality(
                metric.sentences([s for s in sources for _ in range(size)], texts)
            )
        return [
            preferences(segment, rank(segment.source, group, row), pair_ranks("bw", size))
            for segment, group, row in zip(
                sources, groups, scores.reshape(-1, size).tolist(), strict=True
            )
        ]


def _edit_over(trainer: Trainer, segment: Segment, drafts: list[str]) -> Preferences:
    """A person has said which is better, so no metric is asked."""
    edit = segment.references[0]
    ranking = [
        Candidate(_written(trainer, text), float(text == edit), flawed=False)
        for text in dict.fromkeys([edit, *drafts])
    ]
    return preferences(segment, ranking, [(0, worse) for worse in range(1, len(ranking))])


def _written(trainer: Trainer, text: str) -> Hypothesis:
    return Hypothesis(tuple(trainer.policy.family.target_ids(text)), text, True)
