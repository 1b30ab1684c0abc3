"""A batch of rollouts: translations sampled from the policy that is being trained."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from mtcore.core.segments import Hypothesis, Segment


@dataclass(frozen=True)
class Rollouts:
    """A flat list has one item per rollout. The rollouts of one segment are next to each other."""

    segments: list[Segment]
    groups: list[list[Hypothesis]]  # the rollouts of each segment

    @property
    def group_size(self) -> int:
        return len(self.groups[0])

    @cached_property
    def hypotheses(self) -> list[Hypothesis]:
        return [rollout for group in self.groups for rollout in group]

    @cached_property
    def flat_segments(self) -> list[Segment]:
        """The segment of each rollout."""
        return [segment for segment in self.segments for _ in range(self.group_size)]

    @cached_property
    def targets(self) -> list[list[tuple[int, ...]]]:
        """The token ids of each segment's rollouts."""
        return [[rollout.ids for rollout in group] for group in self.groups]

    @property
    def stats(self) -> dict[str, float]:
        return {
            "length": fmean(len(rollout.ids) for rollout in self.hypotheses),
            "unfinished": fmean(not rollout.finished for rollout in self.hypotheses),
        }

    def flat_indices(self, segment_indices: list[int]) -> list[int]:
        """The positions in a flat list of the rollouts of these segments."""
        size = self.group_size
        return [index * size + offset for index in segment_indices for offset in range(size)]
