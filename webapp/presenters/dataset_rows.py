"""The rows of a dataset that a page or the API asks for."""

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


def select_rows(
    dataset: Dataset, q: str = "", flag: Flag | None = None
) -> Sequence[tuple[int, Segment]]:
    if not dataset.is_ready:
        return []
    corpus = dataset.corpus()
    if flag and dataset.checks is None:
        raise InputError("this dataset has not been checked yet")
    found = [corpus.search(q)] if q else []
    found += [flagged_rows(corpus, flag).rows] if flag else []
    return Selection(corpus, np.intersect1d(found[0], found[-1])) if found else _Numbered(corpus)


def load_ratings(dataset: Dataset, rows: Sequence[tuple[int, Segment]]) -> list[Rating | None]:
    if not dataset.ratings:
        return [None] * len(rows)
    return [*dataset.corpus().ratings([number for number, _ in rows])]


class _Numbered(PagedSequence[tuple[int, Segment]]):
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def __len__(self) -> int:
        return len(self._corpus)

    def take(self, indices: Indices) -> list[tuple[int, Segment]]:
        return list(zip(map(int, indices), self._corpus.take(indices), strict=True))
