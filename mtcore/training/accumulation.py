"""Computes a batch's gradients in micro-batches that fit in the device's memory."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from mtcore.core.segments import Segment
from mtcore.policy.backends.base import Targets
from mtcore.policy.policy import Policy, TokenScores
from mtcore.reporting.reporter import Reporter
from mtcore.runtime.distributed import world

Scores = list[list[TokenScores]]  # for each segment, the scores of each of its targets

# Takes the indices of a micro-batch's segments, and their scores. Returns the micro-batch's part of
# `loss` and of each logged value. The parts of all micro-batches are added up.
LossFunction = Callable[[list[int], Scores], dict[str, Tensor]]


class GradientAccumulator:
    def __init__(
        self, policy: Policy, reporter: Reporter, min_micro_batches: int, is_sharded: bool
    ) -> None:
        self._policy, self._reporter = policy, reporter
        self._min_micro_batches, self._is_sharded = min_micro_batches, is_sharded
        self._kept_graph: tuple[Targets, Scores] | None = None

    def state_dict(self) -> dict[str, int]:
        return {"min_micro_batches": self._min_micro_batches}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._min_micro_batches = state["min_micro_batches"]

    def score_and_keep_graph(
        self, segments: Sequence[Segment], targets: Targets, temperature: float
    ) -> Scores:
        """Detached scores, with hidden states, under the current weights.

        If the batch fits in one micro-batch, the autograd graph is kept, so that the next call of
        `backward` with the same `targets` object can reuse this forward pass.
        """
        if world.size == 1 and len(self._split(segments, targets)) == 1:
            with suppress(torch.OutOfMemoryError):
                scores = self._policy.score(segments, targets, temperature, with_states=True)
                self._kept_graph = targets, scores
                return [
                    [replace(target, log_probs=target.log_probs.detach()) for target in group]
                    for group in scores
                ]
        return self._policy.score_no_grad(segments, targets, temperature, with_states=True)

    def backward(
        self, segments: Sequence[Segment], targets: Targets, loss: LossFunction, temperature: float
    ) -> dict[str, float]:
        """Accumulate this process's gradients. Returns the loss and values of the whole batch."""
        while (stats := self._try_backward(segments, targets, loss, temperature)) is None:
            self._policy.model.zero_grad()
            per_process = math.ceil(len(self._split(segments, targets)) / world.size)
            self._min_micro_batches = 2 * per_process
            self._reporter.info(
                f"Memory ran out, so each step now has {self._min_micro_batches} micro-batches."
            )
        return stats

    def _split(self, segments: Sequence[Segment], targets: Targets) -> list[list[int]]:
        return self._policy.micro_batches(segments, targets, self._min_micro_batches)

    def _try_backward(
        self, segments: Sequence[Segment], targets: Targets, loss: LossFunction, temperature: float
    ) -> dict[str, float] | None:
        """Returns None if any process ran out of memory and smaller micro-batches may fit."""
        kept_graph, self._kept_graph = self._kept_graph, None
        kept_scores = kept_graph[1] if kept_graph and kept_graph[0] is targets else None
        micro_batches = (
            [list(range(len(segments)))] if kept_scores else self._split(segments, targets)
        )
        weighted = [(indices, 1) for indices in world.shard(micro_batches)]
        # Under FSDP each forward pass gathers weights from all processes, so they must all make
        # the same number of passes. The extra passes have weight 0.
        while self._is_sharded and len(weighted) < math.ceil(len(micro_batches) / world.size):
            weighted.append((micro_batches[-1], 0))

        def run(indices: list[int], weight: int) -> dict[str, float]:
            scores = kept_scores or self._policy.score(
                [segments[i] for i in indices], [targets[i] for i in indices], temperature
            )
            values = loss(indices, scores)
            (weight * values["loss"]).backward()
            numbers = (weight * torch.stack(list(values.values())).detach()).tolist()
            return dict(zip(values, numbers, strict=True))

        local_stats: list[dict[str, float]] | None
        try:
            local_stats = [run(indices, weight) for indices, weight in weighted]
        except torch.OutOfMemoryError:
            if len(micro_batches) == len(segments) or self._is_sharded:
                raise
            local_stats = None
        totals: dict[str, float] = defaultdict(float)
        for process_stats in world.all_gather(local_stats):
            if process_stats is None:
                return None
            for stats in process_stats:
                for name, value in stats.items():
                    totals[name] += value
        return totals
