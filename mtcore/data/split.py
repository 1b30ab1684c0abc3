"""Splits a dataset into train, dev and test, and keeps near-duplicates in the same part."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from mtcore.core.errors import InputError
from mtcore.core.options import Options
from mtcore.data.corpus import Corpus, ProgressCallback, copy_rows, delete_corpus, sub_progress
from mtcore.data.near_duplicates import group_near_duplicates

SplitName = Literal["train", "dev", "test"]

_DEFAULT_FRACTION = 0.05
_DEFAULT_MAX_ROWS = 2000
# A group that would fill more of a held-out part is used last. It would dominate the part's score.
_LARGE_GROUP_FRACTION = 0.1


class SplitOptions(Options):
    dev: int | None = Field(None, ge=0)
    """Rows in the dev set, or 0 for no dev set. Default: 5% of the rows, and at most 2,000."""

    test: int | None = Field(None, ge=0)
    """Rows in the test set, or 0 for no test set. Default: 5% of the rows, and at most 2,000."""

    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed gives the same split."""


_DEFAULT_OPTIONS = SplitOptions()


def split_corpus(
    corpus: Corpus,
    out: Mapping[SplitName, Path],
    options: SplitOptions = _DEFAULT_OPTIONS,
    progress: ProgressCallback | None = None,
) -> dict[SplitName, Corpus]:
    """Writes each part to its path, in file order. A part of 0 rows is left out.

    A group of near-duplicates is never divided, so dev and test can be smaller than requested.
    """
    default_size = max(1, min(round(len(corpus) * _DEFAULT_FRACTION), _DEFAULT_MAX_ROWS))
    requested: dict[SplitName, int | None] = {"test": options.test, "dev": options.dev}
    sizes = {part: size or default_size for part, size in requested.items() if size != 0}
    if not sizes:
        raise InputError("a split needs some rows for dev or for test")
    if (held_out_rows := sum(sizes.values())) >= len(corpus):
        raise InputError(
            f"holding out {held_out_rows:,} of {len(corpus):,} rows leaves none for training"
        )
    groups = group_near_duplicates(corpus, out["train"].parent, sub_progress(progress, 0, 0.85))
    masks = _assign_groups(groups, sizes, options.seed)
    write_progress = sub_progress(progress, 0.85, 1)
    written: dict[SplitName, Corpus] = {}
    try:
        for index, (part, mask) in enumerate(masks.items()):
            part_progress = sub_progress(
                write_progress, index / len(masks), (index + 1) / len(masks)
            )
            written[part] = copy_rows(corpus, mask, out[part], part_progress)
    except BaseException:
        for part in written:
            delete_corpus(out[part])
        raise
    return written


def _assign_groups(
    groups: np.ndarray, part_sizes: Mapping[SplitName, int], seed: int
) -> dict[SplitName, np.ndarray]:
    """Returns a mask of rows for each part."""
    group_sizes = np.bincount(groups)
    # NumPy guarantees that RandomState's numbers never change between versions.
    order = np.random.RandomState(seed).permutation(len(group_sizes))
    unassigned = np.ones(len(group_sizes), bool)
    masks: dict[SplitName, np.ndarray] = {}
    for part, size in part_sizes.items():
        chosen = np.zeros(len(group_sizes), bool)
        candidates = order[unassigned[order]]
        is_large = group_sizes[candidates] > max(1, size * _LARGE_GROUP_FRACTION)
        rows_needed = size
        for group in np.concatenate([candidates[~is_large], candidates[is_large]]):
            if group_sizes[group] <= rows_needed:
                chosen[group] = True
                rows_needed -= group_sizes[group]
            if not rows_needed:
                break
        if not chosen.any():
            raise InputError(
                f"the rows are so alike that no group of them fits in a {part} set of "
                f"{size:,} rows; ask for a larger set, or remove the duplicates first"
            )
        unassigned &= ~chosen
        masks[part] = chosen[groups]
    return {"train": unassigned[groups], **masks}
