"""Supervised fine-tuning, on references or on the winners of MBR decoding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from mtcore.config.decoding import MbrOptions
from mtcore.core.options import essential
from mtcore.methods.base import TrainingMethod
from mtcore.run.mbr import sample_and_rank
from mtcore.training.rounds import Round

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from mtcore.core.segments import Segment
    from mtcore.training.trainer import Trainer

    Batch = list[tuple[Segment, Sequence[int]]]


class SftSpec(TrainingMethod):
    """Supervised fine-tuning. If you have references, start here, and then train its model further
    with another method."""

    title = "SFT"
    dropout = True

    method: Literal["sft"] = "sft"
    targets: Literal["references", "mbr"] = essential("references")
    """Train on the references, or on the model's own sample that MBR ranks highest."""
    mbr: MbrOptions = MbrOptions()
    batch_size: int = Field(16, ge=1, le=4096)
    """The number of source segments in a step."""
    max_sources: int | None = Field(None, ge=1)
    """Train on a random sample of at most this many segments. Default: all of them."""

    def references_needed_by(self) -> str | None:
        return "SFT on references" if self.targets == "references" else None

    @property
    def base_learning_rate(self) -> float:
        return 3e-4

    def trained_on(self) -> list[str]:
        return list(self.mbr.utility_weights) if self.targets == "mbr" else []

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.supervised import sft_update

        batches = self._mbr_batches if self.targets == "mbr" else self._reference_batches
        for batch in batches(trainer):
            trainer.report(sft_update(trainer, batch))

    def _reference_batches(self, trainer: Trainer) -> Iterator[Batch]:
        target_ids = trainer.policy.family.target_ids
        for _ in trainer.steps():
            segments = trainer.data.next(self.batch_size)
            yield [(segment, target_ids(segment.references[0])) for segment in segments]

    def _mbr_batches(self, trainer: Trainer) -> Iterator[Batch]:
        round_ = Round(trainer)
        sources = round_.draw_sources()
        rankings = sample_and_rank(trainer.run, sources, "training sources", self.mbr)
        winners: Batch = [
            (segment, best.hypothesis.ids)
            for segment, [best, *_] in zip(sources, rankings, strict=True)
            if not best.is_degenerate
        ]
        return round_.batches(winners)
