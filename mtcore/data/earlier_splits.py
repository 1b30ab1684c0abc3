"""Finds the part that each row of a grown dataset was in when the dataset was split before."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mtcore.data.corpus import Corpus, ProgressCallback, sub_progress
from mtcore.data.leakage import corpus_hashes, is_among, source_hashes
from mtcore.data.split import SplitName

EarlierSplit = Sequence[tuple[SplitName, Corpus]]

_ROWS_SAMPLED = 500
# Rows are also removed from a memory. It counts as the same memory if it still has this share.
_MIN_SHARE_KEPT = 0.5


def find_earlier_parts(
    corpus: Corpus, splits: Sequence[EarlierSplit], progress: ProgressCallback | None = None
) -> dict[SplitName, np.ndarray]:
    """For each part, a mask of the rows that it had. If splits disagree, the first one decides.

    A split counts only if the corpus has grown from it: it has most of that split's sources, and
    some new ones. So the same rows can still be split in another way, and a part can be split.
    """
    if not splits:
        return {}
    hashes = corpus_hashes(corpus, progress=sub_progress(progress, 0, 0.5))
    distinct = np.unique(hashes)
    masks: dict[SplitName, np.ndarray] = {}
    is_new = np.ones(len(corpus), bool)
    for index, split in enumerate(splits):
        with suppress(FileNotFoundError):  # a part was deleted a moment ago
            if not _has_most_of(distinct, split):
                continue
            done = 0.5 + 0.5 * index / len(splits)
            matches = [
                (
                    name,
                    np.isin(hashes, corpus_hashes(part, None, sub_progress(progress, done, done))),
                )
                for name, part in split
            ]
            if np.logical_or.reduce([mask for _, mask in matches]).all():
                continue
            for name, mask in matches:
                masks[name] = masks.get(name, False) | (mask & is_new)
                is_new &= ~mask
    return masks


def _has_most_of(distinct_hashes: np.ndarray, split: EarlierSplit) -> bool:
    """It reads only a sample, because most of a server's splits are of other data."""
    largest = max((part for _, part in split), key=len)
    rows = np.linspace(0, len(largest) - 1, min(len(largest), _ROWS_SAMPLED)).astype(np.int64)
    sample = source_hashes([segment.source for segment in largest.take(rows)])
    return bool(is_among(sample, distinct_hashes).mean() >= _MIN_SHARE_KEPT)
