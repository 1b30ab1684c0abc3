"""The training segments of a run: shuffled, read as needed, and clear of its test and dev sets."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import count, cycle, islice
from typing import Any, Self

import numpy as np

from mtcore.data.leakage import find_sources, source_key
from mtcore.errors import InputError
from mtcore.run import Run
from mtcore.segments import Segment
from mtcore.spec import TrainingSpec

_CHUNK = 1024


class TrainingData:
    """Rows are numbered through all the run's training corpora, one after another."""

    def __init__(self, run: Run, spec: TrainingSpec, test: Sequence[Segment]) -> None:
        self._run, self._spec = run, spec
        uses = [use for use in spec.data_uses() if use.role == "train"]
        self._parts = [(run.corpus(use), use.direction) for use in uses]
        self._starts = np.cumsum([0, *(len(corpus) for corpus, _ in self._parts)])
        self._random = np.random.default_rng(spec.seed)
        self.too_long = self._position = 0

        dev = [row for use in spec.data_uses() if use.role == "dev" for row in run.segments(use)]
        excluded = self._find([*test, *dev])
        usable = self._starts[-1] - len(excluded)
        if not usable:
            raise InputError("every training source is also in a test or dev set")
        if len(excluded):
            run.reporter.info(
                f"{len(excluded):,} of {self._starts[-1]:,} training segments are left out, "
                "because their sources are in a test or dev set."
            )
        if dev:
            self.held_out = [
                dev[i] for i in sorted(self._random.permutation(len(dev))[: spec.guard.size])
            ]
        else:
            drawn = self._take(self._draw(min(spec.guard.size, usable // 10), excluded))
            self.held_out = list({source_key(row.source): row for row in drawn}.values())
            also = np.union1d(excluded, self._find(self.held_out))
            if len(also) == self._starts[-1]:  # a handful of sources, repeated
                self.held_out, also = [], excluded
            excluded = also
        self._rows = self._draw(spec.max_sources or self._starts[-1], excluded)
        self._stream = self._cycle()

    def __len__(self) -> int:
        return len(self._rows)

    def next(self, size: int) -> list[Segment]:
        """The next segments that are not too long. Each epoch has a new order."""
        return list(islice(self._stream, size))

    def peek(self, size: int) -> list[Segment]:
        """The first segments of the first epoch."""
        return self._take(self._rows[:size])

    def subset(self, choose: Callable[[Sequence[Segment]], list[Segment]]) -> Self:
        """A few of the segments and of the held-out ones, to be read apart from these."""
        few = copy(self)
        few._position = few.too_long = 0
        few._stream = cycle(choose(list(islice(few._cycle(), min(len(self), 16)))))
        few.held_out = choose(self.held_out)
        return few

    def edits(self, segments: Sequence[Segment]) -> dict[Segment, list[str]]:
        """For those that are post-edits, the machine translations that they correct."""
        wanted, found = set(segments), defaultdict(list)
        for corpus, direction in self._parts:
            if corpus.is_post_edits:
                rows = find_sources(corpus, (segment.source for segment in wanted))
                for row, rating in zip(corpus.take(rows), corpus.ratings(rows), strict=True):
                    if (segment := Segment(row.source, row.references, direction)) in wanted:
                        found[segment].append(rating.translation)
        return dict(found)

    def state_dict(self) -> dict[str, Any]:
        return {"position": self._position, "too_long": self.too_long}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._position, self.too_long = state["position"], state["too_long"]
        self._stream = self._cycle()

    def _cycle(self) -> Iterator[Segment]:
        first, done = divmod(self._position, len(self._rows))
        for epoch in count(first):
            shuffle = np.random.default_rng([self._spec.seed, 2, epoch]).permutation
            rows = shuffle(self._rows) if epoch else self._rows
            for start in range(done if epoch == first else 0, len(rows), _CHUNK):
                for segment in self._take(rows[start : start + _CHUNK]):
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

    def _find(self, segments: Sequence[Segment]) -> np.ndarray:
        sources = [segment.source for segment in segments]
        found = [
            find_sources(corpus, sources) + start
            for (corpus, _), start in zip(self._parts, self._starts, strict=False)
        ]
        return np.concatenate(found).astype(np.int64)

    def _draw(self, size: int, excluded: np.ndarray) -> np.ndarray:
        """Random rows that are not excluded, in memory that grows with `size` alone."""
        usable = self._starts[-1] - len(excluded)
        places = self._random.choice(usable, min(size, usable), replace=False)
        return places + np.searchsorted(excluded - np.arange(len(excluded)), places, side="right")

    def _take(self, rows: np.ndarray) -> list[Segment]:
        part_of = np.searchsorted(self._starts, rows, side="right") - 1
        taken = [
            iter(corpus.take(rows[part_of == part] - self._starts[part]))
            for part, (corpus, _) in enumerate(self._parts)
        ]
        found = ((next(taken[part]), self._parts[part][1]) for part in part_of)
        return [Segment(row.source, row.references, direction) for row, direction in found]
