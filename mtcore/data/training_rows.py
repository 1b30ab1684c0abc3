"""Chooses the rows that a translation model trains on, and those that are held out.

The choice for a seed must never change. A resumed run makes it again, and so does the search for
the sources of a model that has no record of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.core.segments import Segment
from mtcore.data.corpus import Corpus
from mtcore.data.leakage import corpus_hashes, find_sources, source_hashes, source_key
from mtcore.data.source_record import SourceRecord


class TrainingCorpus(NamedTuple):
    corpus: Corpus
    direction: Direction
    weight: float = 1
    can_be_held_out: bool = True


class TrainingCorpora:
    """Rows are numbered through all the corpora, one after another."""

    def __init__(self, parts: Sequence[TrainingCorpus]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(len(part.corpus) for part in parts)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, rows: np.ndarray) -> list[Segment]:
        part_of_row = np.searchsorted(self.starts, rows, side="right") - 1
        readers = [
            iter(part.corpus.take(rows[part_of_row == index] - self.starts[index]))
            for index, part in enumerate(self.parts)
        ]
        return [
            replace(next(readers[index]), direction=self.parts[index].direction)
            for index in part_of_row
        ]

    def rows_with_sources(self, segments: Sequence[Segment]) -> np.ndarray:
        sources = [segment.source for segment in segments]
        rows = [
            find_sources(part.corpus, sources) + start
            for part, start in zip(self.parts, self.starts, strict=False)
        ]
        return np.concatenate(rows).astype(np.int64)

    def hashes(self, rows: np.ndarray) -> np.ndarray:
        """The hash of each row's source. The rows must be sorted."""
        rows_by_part = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        return np.concatenate(
            [
                corpus_hashes(part.corpus, part_rows - start)
                for part, part_rows, start in zip(
                    self.parts, rows_by_part, self.starts, strict=False
                )
            ]
        )


@dataclass(frozen=True)
class TrainingRows:
    corpora: TrainingCorpora
    rows: np.ndarray  # in the order of the first epoch; a weight above 1 repeats rows
    held_out: list[Segment]
    overlap: int  # the number of rows that are left out because a test or dev set has the source

    def source_record(self) -> SourceRecord:
        return SourceRecord.from_hashes(
            self.corpora.hashes(np.unique(self.rows)),
            source_hashes([segment.source for segment in self.held_out]),
        )


def choose_training_rows(
    corpora: TrainingCorpora,
    test: Sequence[Segment],
    dev: Sequence[Segment],
    ancestors: SourceRecord,
    *,
    max_held_out: int,
    max_rows: int | None,
    seed: int,
) -> TrainingRows:
    """No held-out segment has a source that the `ancestors` were trained on."""
    rng = np.random.default_rng(seed)
    excluded = corpora.rows_with_sources([*test, *dev])
    overlap = len(excluded)
    if overlap == len(corpora):
        raise InputError("every training source is also in a test or dev set")
    is_unseen = ~ancestors.was_trained_on([segment.source for segment in dev])
    if is_unseen.any():
        order = rng.permutation(len(dev))
        held_out = [dev[row] for row in sorted(order[is_unseen[order]][:max_held_out])]
    else:
        held_out = _hold_out(corpora, excluded, ancestors, max_held_out, rng, seed)
        with_held_out = np.union1d(excluded, corpora.rows_with_sources(held_out))
        if len(with_held_out) == len(corpora):  # the data has only a few distinct sources
            held_out, with_held_out = [], excluded
        excluded = with_held_out
    if all(part.weight == 1 for part in corpora.parts):
        rows = _sample_rows(len(corpora), excluded, max_rows or len(corpora), rng)
    else:
        rows = _sample_weighted_rows(corpora, excluded, max_rows, rng)
    return TrainingRows(corpora, rows, held_out, overlap)


def sample_evenly(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` numbers below `count`. Each occurs equally often, or once more."""
    if not count:
        return np.empty(0, np.int64)
    copies, remainder = divmod(size, count)
    return np.concatenate(
        [np.arange(copies * count) % count, rng.choice(count, remainder, replace=False)]
    )


def _hold_out(
    corpora: TrainingCorpora,
    excluded: np.ndarray,
    ancestors: SourceRecord,
    max_size: int,
    rng: np.random.Generator,
    seed: int,
) -> list[Segment]:
    for part, start in zip(corpora.parts, corpora.starts, strict=False):
        if not part.can_be_held_out:
            excluded = np.union1d(excluded, start + np.arange(len(part.corpus)))
    size = min(max_size, (len(corpora) - len(excluded)) // 10)
    sampled = corpora.read(_sample_rows(len(corpora), excluded, size, rng))
    if ancestors.was_trained_on([segment.source for segment in sampled]).any():
        rows = np.delete(np.arange(len(corpora)), excluded)
        return corpora.read(rows[ancestors.choose_held_out(corpora.hashes(rows), size, seed)])
    return list({source_key(segment.source): segment for segment in sampled}.values())


def _sample_rows(
    row_count: int, excluded: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Random rows that are not excluded. Memory use depends on `size`, not on the corpus."""
    usable_count = row_count - len(excluded)
    return _rows_at(rng.choice(usable_count, min(size, usable_count), replace=False), excluded)


def _sample_weighted_rows(
    corpora: TrainingCorpora, excluded: np.ndarray, max_rows: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Each corpus gives its usable rows times its weight. `max_rows` scales them all down."""
    rank_starts = corpora.starts - np.searchsorted(excluded, corpora.starts)
    usable_counts = np.diff(rank_starts)
    ends = np.cumsum([0, *(usable_counts * [part.weight for part in corpora.parts])])
    if max_rows and ends[-1] > max_rows:
        ends = ends / ends[-1] * max_rows
    # The running total is rounded, so that the sizes never add up to more than `max_rows`.
    sizes = np.diff(np.ceil(ends.round(6))).astype(np.int64)
    ranks = [
        start + sample_evenly(count, size, rng)
        for start, count, size in zip(rank_starts, usable_counts, sizes, strict=False)
    ]
    return _rows_at(rng.permutation(np.concatenate(ranks)), excluded)


def _rows_at(ranks: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """The rows at these positions among the rows that are not excluded."""
    return ranks + np.searchsorted(excluded - np.arange(len(excluded)), ranks, side="right")
