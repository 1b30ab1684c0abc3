"""The training segments of a run: shuffled, read lazily, and without test or dev sources."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import count, cycle, islice
from typing import Any, Self

import numpy as np

from mtcore.config.training import TrainingSpec
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.data.leakage import find_sources
from mtcore.data.source_record import EMPTY_RECORD, SourceRecord
from mtcore.run.context import RunContext

_READ_SIZE = 1024


class TrainingData:
    def __init__(
        self,
        run: RunContext[TrainingSpec],
        test: Sequence[Segment],
        ancestors: SourceRecord = EMPTY_RECORD,
    ) -> None:
        """No held-out segment has a source that the `ancestors` were trained on."""
        self._run, self._spec = run, run.spec
        self._choice = run.datasets.choose_training_rows(run.spec, test, ancestors)
        self._corpora, self._rows = self._choice.corpora, self._choice.rows
        self.held_out = self._choice.held_out
        self.too_long = 0  # the number of rows skipped so far in the first epoch
        self._position = 0  # the number of rows read so far, in all epochs
        self._stream = self._iterate()
        if overlap := self._choice.overlap:
            run.reporter.info(
                f"{overlap:,} of {len(self._corpora):,} training segments are left out, "
                "because their sources are in a test or dev set."
            )

    def __len__(self) -> int:
        return len(self._rows)

    def next(self, size: int) -> list[Segment]:
        """The next segments that are not too long. Each epoch has a new order."""
        return list(islice(self._stream, size))

    def peek(self, size: int) -> list[Segment]:
        """The first segments of the first epoch."""
        return self._corpora.read(self._rows[:size])

    def subset(self, choose: Callable[[Sequence[Segment]], list[Segment]]) -> Self:
        """A copy with only the chosen segments. Reading from it does not advance this object."""
        subset = copy(self)
        subset._position = subset.too_long = 0
        subset._stream = cycle(choose(list(islice(subset._iterate(), min(len(self), 16)))))
        subset.held_out = choose(self.held_out)
        return subset

    def post_edit_drafts(self, segments: Sequence[Segment]) -> dict[Segment, list[str]]:
        """For each segment that is a post-edit, the machine translations that it corrects."""
        wanted = set(segments)
        drafts = defaultdict(list)
        for corpus, direction, *_ in self._corpora.parts:
            if corpus.is_post_edits:
                rows = find_sources(corpus, (segment.source for segment in wanted))
                for row, rating in zip(corpus.take(rows), corpus.ratings(rows), strict=True):
                    if (segment := replace(row, direction=direction)) in wanted:
                        drafts[segment].append(rating.translation)
        return dict(drafts)

    def source_record(self) -> SourceRecord:
        """Every row of an epoch counts as trained on, even if training stops before it."""
        return self._choice.source_record()

    def state_dict(self) -> dict[str, Any]:
        return {"position": self._position, "too_long": self.too_long}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._position, self.too_long = state["position"], state["too_long"]
        self._stream = self._iterate()

    def _iterate(self) -> Iterator[Segment]:
        first_epoch, offset = divmod(self._position, len(self._rows))
        for epoch in count(first_epoch):
            shuffle = np.random.default_rng([self._spec.seed, 2, epoch]).permutation
            rows = shuffle(self._rows) if epoch else self._rows
            for start in range(offset if epoch == first_epoch else 0, len(rows), _READ_SIZE):
                for segment in self._corpora.read(rows[start : start + _READ_SIZE]):
                    self._position += 1
                    if self._fits(segment):
                        yield segment
                    elif not epoch:
                        self.too_long += 1
            if self.too_long == len(rows):
                raise InputError(
                    "every training segment is longer than `max_source_length` or the model allows"
                )

    def _fits(self, segment: Segment) -> bool:
        policy, limit = self._run.policy, self._spec.max_source_length
        target = policy.family.target_ids(segment.reference or "")
        return policy.fits(segment, limit) and len(target) < min(limit, policy.max_prompt_tokens)
