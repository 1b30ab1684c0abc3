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

    keep_earlier_parts: bool = True
    """If this data has grown since an earlier split, its earlier rows stay in the same parts."""


_DEFAULT_OPTIONS = SplitOptions()


def split_corpus(
    corpus: Corpus,
    out: Mapping[SplitName, Path],
    options: SplitOptions = _DEFAULT_OPTIONS,
    progress: ProgressCallback | None = None,
    earlier_parts: Mapping[SplitName, np.ndarray] = {},
) -> dict[SplitName, Corpus]:
    """Writes each part to its path, in file order. A part of 0 rows is left out.

    A group of near-duplicates is never divided, so dev and test can be smaller than requested.
    `earlier_parts` has masks of rows that must stay in a part, even if it is then larger.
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
    fixed = {part: mask for part, mask in earlier_parts.items() if part in ("train", *sizes)}
    if fixed:  # By default a part takes only its share of the new rows, which are needed to train.
        counts = {part: int(mask.sum()) for part, mask in fixed.items()}
        share_of_new = round((len(corpus) - sum(counts.values())) * _DEFAULT_FRACTION)
        for part in [part for part in sizes if requested[part] is None]:
            sizes[part] = max(1, min(sizes[part], counts.get(part, 0) + share_of_new))
    groups = group_near_duplicates(corpus, out["train"].parent, sub_progress(progress, 0, 0.85))
    masks = _assign_groups(groups, sizes, options.seed, fixed)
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
    groups: np.ndarray,
    part_sizes: Mapping[SplitName, int],
    seed: int,
    fixed: Mapping[SplitName, np.ndarray],
) -> dict[SplitName, np.ndarray]:
    """Returns a mask of rows for each part."""
    group_sizes = np.bincount(groups)
    # NumPy guarantees that RandomState's numbers never change between versions.
    order = np.random.RandomState(seed).permutation(len(group_sizes))
    unassigned = np.ones(len(group_sizes), bool)
    masks: dict[SplitName, np.ndarray] = {}
    no_rows = np.zeros(len(groups), bool)
    is_new = ~np.logical_or.reduce([no_rows, *fixed.values()])
    # New rows follow their earlier near-duplicates. If those are in several parts, train is safest.
    parts: list[SplitName] = ["train", *part_sizes]
    for part in parts:
        chosen = np.zeros(len(group_sizes), bool)
        chosen[groups[fixed.get(part, no_rows)]] = True
        masks[part] = fixed.get(part, no_rows) | (is_new & (chosen & unassigned)[groups])
        unassigned &= ~chosen
    for part, size in part_sizes.items():
        chosen = np.zeros(len(group_sizes), bool)
        candidates = order[unassigned[order]]
        is_large = group_sizes[candidates] > max(1, size * _LARGE_GROUP_FRACTION)
        rows_needed = max(size - int(masks[part].sum()), 0)
        for group in np.concatenate([candidates[~is_large], candidates[is_large]]):
            if group_sizes[group] <= rows_needed:
                chosen[group] = True
                rows_needed -= group_sizes[group]
            if not rows_needed:
                break
        masks[part] |= chosen[groups]
        if fixed and not masks[part].any():
            raise InputError(
                f"this data has grown since an earlier split, and has too few new rows for a "
                f"{part} set; set `{part}` to 0, or turn off `keep_earlier_parts`"
            )
        if not masks[part].any():
            raise InputError(
                f"the rows are so alike that no group of them fits in a {part} set of "
                f"{size:,} rows; ask for a larger set, or remove the duplicates first"
            )
        unassigned &= ~chosen
    masks["train"] |= unassigned[groups]
    if not masks["train"].any():
        raise InputError("the dev and test sets leave no rows for training; ask for smaller sets")
    return masks
