from typing import TYPE_CHECKING, Literal

from pydantic import Field

from mtcore.options import essential
from mtcore.spec import Sampling, TrainingSpec

if TYPE_CHECKING:
    from torch import Tensor

    from mtcore.policy.policy import TokenScores
    from mtcore.segments import Segment
    from mtcore.training.trainer import Trainer


class SftSpec(TrainingSpec):
    """Supervised fine-tuning. With references in hand, start here, then go on from its model."""

    title = "SFT"
    dropout = True

    method: Literal["sft"] = "sft"
    targets: Literal["references", "mbr"] = essential("references")
    """Learn the references, or the best of the model's own samples by MBR."""
    mbr: Sampling = Sampling()
    batch_size: int = Field(16, ge=1, le=4096)
    """Source segments in a step."""
    max_sources: int | None = Field(None, ge=1)
    """Train on a random sample of at most this many segments. By default, on all."""

    def references_for(self) -> str | None:
        return "SFT on references" if self.targets == "references" else None

    @property
    def base_learning_rate(self) -> float:
        return 3e-4

    def trained_on(self) -> list[str]:
        return list(self.mbr.utility_weights) if self.targets == "mbr" else []

    def fit(self, trainer: "Trainer") -> None:
        from mtcore.mbr import sample_and_rank

        if self.targets == "mbr":
            sources = trainer.sources(trainer.total_steps)
            rankings = sample_and_rank(trainer.run, sources, self.mbr, "training sources")
            winners = [
                (s, r[0].hypothesis.ids)
                for s, r in zip(sources, rankings, strict=True)
                if not r[0].flawed
            ]
            batches = trainer.batches(winners)
        else:
            target_ids = trainer.policy.family.target_ids
            batches = (
                [(segment, tuple(target_ids(segment.references[0]))) for segment in segments]
                for segments in iter(lambda: trainer.data.next(self.batch_size), None)
            )
        for _ in trainer.steps():
            trainer.report(sft_update(trainer, next(batches)))


def sft_update(
    trainer: "Trainer", batch: "list[tuple[Segment, tuple[int, ...]]]"
) -> dict[str, float]:
    tokens = sum(len(ids) for _, ids in batch)

    def loss(part: list[int], scores: "list[list[TokenScores]]") -> "dict[str, Tensor]":
        import torch

        return {"loss": -torch.cat([group[0].log_probs for group in scores]).sum() / tokens}

    values = trainer.update([segment for segment, _ in batch], [[ids] for _, ids in batch], loss)
    return values | {"length": tokens / len(batch)}
