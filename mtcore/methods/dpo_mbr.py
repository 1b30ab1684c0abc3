from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from mtcore.errors import SpecError
from mtcore.mbr import sample_and_rank
from mtcore.options import essential
from mtcore.spec import Sampling, TrainingSpec
from mtcore.training.pairs import (
    Preferences,
    pair_ranks,
    preferences,
    show_pair,
    show_rankings,
    usable,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mtcore.segments import Segment
    from mtcore.training.trainer import Trainer

_HELD_OUT_SOURCES = 48


class DpoMbrSpec(Sampling, TrainingSpec):
    """Teach the model to prefer what MBR prefers among its own samples. Needs no references."""

    title = "DPO-MBR"

    method: Literal["dpo_mbr"] = "dpo_mbr"
    pairs: Literal["bw", "bmw", "cp", "cps"] = essential("bmw")
    """Best and worst; best, middle and worst; consecutive pairs; consecutive with a stride."""
    stride: int | None = Field(None, ge=1)
    """For `cps`. By default, a quarter of the samples."""
    beta: float = essential(0.7, gt=0, le=100)
    """Higher keeps the model closer to where it started."""
    rounds: int = Field(1, ge=1, le=100)
    """Share the steps among rounds, each of which samples anew from the model so far."""

    @model_validator(mode="after")
    def _stride_gives_pairs(self) -> Self:
        if self.pairs == "cps" and (self.stride or 1) >= self.samples:
            raise SpecError({"stride": f"must be below the number of samples, {self.samples}"})
        return self

    @property
    def base_learning_rate(self) -> float:
        return 6e-5

    def trained_on(self) -> list[str]:
        return list(self.utility_weights)

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.preference import HeldOutMargins, dpo_update, reference_log_probs

        run, rounds = trainer.run, min(self.rounds, trainer.total_steps)
        ranks = pair_ranks(self.pairs, self.samples, self.stride)

        def prefer(segments: Sequence[Segment], label: str) -> list[Preferences]:
            rankings = sample_and_rank(run, segments, self, label) if segments else []
            return [preferences(*pair, ranks) for pair in zip(segments, rankings, strict=True)]

        held_out = prefer(trainer.data.held_out[:_HELD_OUT_SOURCES], "held-out sources")
        margins = HeldOutMargins(trainer, held_out, self.beta)
        for number in range(1, rounds + 1):
            steps = trainer.total_steps * number // rounds - trainer.step
            suffix = f", round {number}" if rounds > 1 else ""
            examples = prefer(trainer.sources(steps), f"training sources{suffix}")
            show_rankings(run, trainer.step, examples)
            examples = usable(run, examples, len(ranks))
            reference = reference_log_probs(
                run, f"Score under the reference model{suffix}", examples, self.batch_size
            )
            batches = trainer.batches(list(zip(examples, reference, strict=True)))
            for step in trainer.steps(steps, f"Train{suffix}"):
                batch = next(batches)
                trainer.report(dpo_update(trainer, batch, self.beta))
                if trainer.shows_samples:
                    show_pair(run, step, batch[0][0])
                if trainer.at_quarter:
                    margins.report()
