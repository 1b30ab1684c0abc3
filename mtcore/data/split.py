"""Splits a dataset into train, dev and test, with near-duplicates on one side."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from mtcore.core.errors import InputError
from mtcore.core.options import Options
from mtcore.data.corpus import Corpus, Progress, copy_rows, delete_corpus, stage
from mtcore.data.near_duplicates import group_rows

Part = Literal["train", "dev", "test"]

_DEFAULT_SHARE = 0.05
_DEFAULT_MOST = 2000
_LARGEST_GROUP_SHARE = 0.1  # of a held-out part; one stock phrase must not decide its score


class SplitOptions(Options):
    dev: int | None = Field(None, ge=0)
    """Rows for the dev set, or 0 for none. By default 5% of the rows, and at most 2,000."""

    test: int | None = Field(None, ge=0)
    """Rows for the test set, or 0 for none. By default 5% of the rows, and at most 2,000."""

    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed gives the same split."""


_DEFAULTS = SplitOptions()


def split_corpus(
    corpus: Corpus,
    out: Mapping[Part, Path],
    options: SplitOptions = _DEFAULTS,
    progress: Progress | None = None,
) -> dict[Part, Corpus]:
    """Write each part to its path, in file order. A part of 0 rows is left out.

    Groups are never cut, so dev and test can fall a little short of the size asked for.
    """
    default = max(1, min(round(len(corpus) * _DEFAULT_SHARE), _DEFAULT_MOST))
    asked: dict[Part, int | None] = {"test": options.test, "dev": options.dev}
    wanted = {part: size or default for part, size in asked.items() if size != 0}
    if not wanted:
        raise InputError("a split needs some rows for dev or for test")
    if sum(wanted.values()) >= len(corpus):
        raise InputError(
            f"holding out {sum(wanted.values()):,} of {len(corpus):,} rows leaves none for training"
        )
    groups = group_rows(corpus, out["train"].parent, stage(progress, 0, 0.85))
    masks = _assign(groups, wanted, options.seed)
    written: dict[Part, Corpus] = {}
    try:
        for number, (part, mask) in enumerate(masks.items()):
            start, end = (0.85 + 0.15 * n / len(masks) for n in (number, number + 1))
            written[part] = copy_rows(corpus, mask, out[part], stage(progress, start, end))
    except BaseException:
        for made in written.values():
            delete_corpus(made.path)
        raise
    return written


def _assign(groups: np.ndarray, wanted: Mapping[Part, int], seed: int) -> dict[Part, np.ndarray]:
    """A mask of rows for each part."""
    sizes = np.bincount(groups)
    # RandomState, as its stream is the one that NumPy promises never to change.
    order = np.random.RandomState(seed).permutation(len(sizes))
    free = np.ones(len(sizes), bool)
    masks: dict[Part, np.ndarray] = {}
    for part, room in wanted.items():
        chosen = np.zeros(len(sizes), bool)
        candidates = order[free[order]]
        large = sizes[candidates] > max(1, room * _LARGEST_GROUP_SHARE)
        for group in np.concatenate([candidates[~large], candidates[large]]):
            if sizes[group] <= room:
                chosen[group], free[group] = True, False
                room -= sizes[group]
            if not room:
                break
        if not chosen.any():
            raise InputError(
                f"the rows are so alike that no group of them fits in a {part} set of "
                f"{wanted[part]:,}; ask for a larger one, or drop the duplicates first"
            )
        masks[part] = chosen[groups]
    return {"train": free[groups], **masks}
