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
from mtcore.data.leakage import find_sources, source_key
from mtcore.run.context import RunContext

_READ_SIZE = 1024


class TrainingData:
    """Rows are numbered through all the run's training corpora, one after another."""

    def __init__(self, run: RunContext[TrainingSpec], test: Sequence[Segment]) -> None:
        spec = run.spec
        self._run, self._spec = run, spec
        uses = [use for use in spec.data_uses() if use.role == "train"]
        self._corpora = [(run.datasets.corpus(use), use.direction) for use in uses]
        self._starts = np.cumsum([0, *(len(corpus) for corpus, _ in self._corpora)])
        self._rng = np.random.default_rng(spec.seed)
        self.too_long = 0  # the number of rows skipped so far in the first epoch
        self._position = 0  # the number of rows read so far, in all epochs

        dev = [
            row
            for use in spec.data_uses()
            if use.role == "dev"
            for row in run.datasets.segments(use)
        ]
        excluded = self._rows_with_sources([*test, *dev])
        usable_count = self._starts[-1] - len(excluded)
        if not usable_count:
            raise InputError("every training source is also in a test or dev set")
        if len(excluded):
            run.reporter.info(
                f"{len(excluded):,} of {self._starts[-1]:,} training segments are left out, "
                "because their sources are in a test or dev set."
            )
        if dev:
            self.held_out = [
                dev[i] for i in sorted(self._rng.permutation(len(dev))[: spec.guard.size])
            ]
        else:
            sampled = self._read(
                self._sample_rows(min(spec.guard.size, usable_count // 10), excluded)
            )
            self.held_out = list({source_key(row.source): row for row in sampled}.values())
            with_held_out = np.union1d(excluded, self._rows_with_sources(self.held_out))
            if len(with_held_out) == self._starts[-1]:  # the data has only a few distinct sources
                self.held_out, with_held_out = [], excluded
            excluded = with_held_out
        self._rows = self._sample_rows(spec.max_sources or self._starts[-1], excluded)
        self._stream = self._iterate()

    def __len__(self) -> int:
        return len(self._rows)

    def next(self, size: int) -> list[Segment]:
        """The next segments that are not too long. Each epoch has a new order."""
        return list(islice(self._stream, size))

    def peek(self, size: int) -> list[Segment]:
        """The first segments of the first epoch."""
        return self._read(self._rows[:size])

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
        for corpus, direction in self._corpora:
            if corpus.is_post_edits:
                rows = find_sources(corpus, (segment.source for segment in wanted))
                for row, rating in zip(corpus.take(rows), corpus.ratings(rows), strict=True):
                    if (segment := replace(row, direction=direction)) in wanted:
                        drafts[segment].append(rating.translation)
        return dict(drafts)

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
                for segment in self._read(rows[start : start + _READ_SIZE]):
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

    def _rows_with_sources(self, segments: Sequence[Segment]) -> np.ndarray:
        sources = [segment.source for segment in segments]
        rows = [
            find_sources(corpus, sources) + start
            for (corpus, _), start in zip(self._corpora, self._starts, strict=False)
        ]
        return np.concatenate(rows).astype(np.int64)

    def _sample_rows(self, size: int, excluded: np.ndarray) -> np.ndarray:
        """Random rows that are not excluded. Memory use depends on `size`, not on the corpus."""
        usable_count = self._starts[-1] - len(excluded)
        ranks = self._rng.choice(usable_count, min(size, usable_count), replace=False)
        return ranks + np.searchsorted(excluded - np.arange(len(excluded)), ranks, side="right")

    def _read(self, rows: np.ndarray) -> list[Segment]:
        corpus_of_row = np.searchsorted(self._starts, rows, side="right") - 1
        readers = [
            iter(corpus.take(rows[corpus_of_row == index] - self._starts[index]))
            for index, (corpus, _) in enumerate(self._corpora)
        ]
        return [
            replace(next(readers[index]), direction=self._corpora[index][1])
            for index in corpus_of_row
        ]
