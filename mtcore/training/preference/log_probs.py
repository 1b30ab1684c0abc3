"""Sentence log-probabilities of preference examples, with no gradient."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtcore.config.base import RunSpec
from mtcore.policy.policy import Policy, TokenScores
from mtcore.run.context import RunContext
from mtcore.run.policy_cache import AdvanceProgress, cached_map
from mtcore.runtime.hardware import to_device
from mtcore.training.preference.pairs import PreferenceExample
from mtcore.training.reference_model import ReferenceModel


def sum_log_probs(targets: list[TokenScores]) -> Tensor:
    """log π(y|x) for each translation y of one source. Shape: (targets,)."""
    return torch.stack([target.log_probs.sum() for target in targets])


def sentence_log_probs(policy: Policy, examples: Sequence[PreferenceExample]) -> list[Tensor]:
    """For each example, log π(y|x) of its candidates. Shapes: (candidates,)."""
    segments = [example.segment for example in examples]
    scores = policy.score_no_grad(segments, [example.targets for example in examples])
    return list(map(sum_log_probs, scores))


def reference_log_probs(
    run: RunContext[RunSpec],
    stage: str,
    examples: Sequence[PreferenceExample],
    batch_size: int,
    reference: ReferenceModel | None = None,
) -> list[Tensor]:
    """For each example, log π_ref(y|x) of its candidates, cached. Shapes: (candidates,).

    With no `reference`, the current policy is the reference model, and no copy is loaded. The
    batches are the same as in training, because in bf16 a log-probability depends on its batch.
    """

    def compute(chunk: Sequence[Any], _: int, advance: AdvanceProgress) -> list[list[float]]:
        rows = []
        with reference.as_policy() if reference else nullcontext(run.policy) as policy:
            for start in range(0, len(chunk), batch_size):
                segments, targets = zip(*chunk[start : start + batch_size], strict=True)
                sums = list(map(sum_log_probs, policy.score_no_grad(segments, targets)))
                rows += [row.tolist() for row in torch.cat(sums).cpu().split([*map(len, sums)])]
                advance(len(segments))
        return rows

    items = [(example.segment, example.targets) for example in examples]
    key = ["reference", run.loader.cache_key(), batch_size]
    chunk_size = batch_size * math.ceil(1024 / batch_size)
    rows = cached_map(run, stage, items, key, list[float], compute, chunk_size)
    return list(map(run.policy.network.tensor, rows))


def chosen_and_rejected(
    examples: Sequence[PreferenceExample], values: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """From a value for each candidate, the values of both sides of each pair. Shapes: (pairs,)."""
    starts = accumulate(map(len, values), initial=0)
    pairs = [np.add(example.pairs, start) for example, start in zip(examples, starts, strict=False)]
    sides = torch.cat(list(values))[to_device(np.concatenate(pairs), values[0].device)]
    return sides[:, 0], sides[:, 1]
