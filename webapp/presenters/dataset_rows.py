"""Selects the rows of a dataset for a page or the API."""

from collections.abc import Sequence

import numpy as np

from jobs.models import Dataset
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.data.arrow_file import Indices
from mtcore.data.checks import Flag, flagged_rows
from mtcore.data.corpus import Corpus, Selection
from mtcore.data.paging import PagedSequence
from mtcore.data.ratings import Rating
from mtcore.data.skipped import SkippedUnits


def select_rows(
    dataset: Dataset, q: str = "", flag: Flag | None = None
) -> Sequence[tuple[int, Segment]]:
    if not dataset.is_ready:
        return []
    corpus = dataset.corpus()
    if flag and dataset.checks is None:
        raise InputError("this dataset has not been checked yet")
    matches = [corpus.search(q)] if q else []
    if flag:
        matches.append(flagged_rows(corpus, flag).rows)
    if not matches:
        return _NumberedRows(corpus)
    return Selection(corpus, np.intersect1d(matches[0], matches[-1]))


def load_ratings(dataset: Dataset, rows: Sequence[tuple[int, Segment]]) -> list[Rating | None]:
    if not dataset.ratings:
        return [None] * len(rows)
    return [*dataset.corpus().ratings([number for number, _ in rows])]


def skipped_rows(units: SkippedUnits, indices: Sequence[int]) -> list[dict[str, object]]:
    """A row names its file if the dataset was made from several files or sheets."""
    return [
        unit._asdict() | ({"file": file} if (file := units.file_of(index)) else {})
        for index, unit in zip(indices, units.take(indices), strict=True)
    ]


class _NumberedRows(PagedSequence[tuple[int, Segment]]):
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def __len__(self) -> int:
        return len(self._corpus)

    def take(self, indices: Indices) -> list[tuple[int, Segment]]:
        return list(zip(map(int, indices), self._corpus.take(indices), strict=True))
