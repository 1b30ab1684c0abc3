"""The supervised update: maximise the log-probability of given translations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mtcore.core.segments import Segment
from mtcore.training.accumulation import Scores
from mtcore.training.trainer import Trainer


def sft_update(
    trainer: Trainer, batch: Sequence[tuple[Segment, Sequence[int]]]
) -> dict[str, float]:
    """One step on the mean cross-entropy per token. An example is a segment and target ids."""
    token_count = sum(len(ids) for _, ids in batch)

    def loss(_indices: list[int], scores: Scores) -> dict[str, Tensor]:
        return {"loss": -torch.cat([target.log_probs for [target] in scores]).sum() / token_count}

    stats = trainer.update([segment for segment, _ in batch], [[ids] for _, ids in batch], loss)
    return stats | {"length": token_count / len(batch)}
