"""The record of the sources that a model was trained on, in all the runs that made it.

It is saved in the model's folder, so it outlives those runs and their datasets. It has no text:
a source is eight bytes, the hash of its `source_key`.
"""

from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from mtcore.core.errors import InputError
from mtcore.data.corpus import Corpus
from mtcore.data.leakage import is_among, source_hashes
from mtcore.runtime.atomic import atomic_write

SOURCE_RECORD_FILE = "trained_sources.npz"
SOURCE_RECORD_NOTE = (  # for model cards
    f"In the model's own folder, `{SOURCE_RECORD_FILE}` has a hash of each training source, so "
    "that later runs do not score those sources. It has no text, but it lets a reader check "
    "whether a given sentence was in the training data. If that data is confidential, remove the "
    "file from any copy that you share."
)


def _no_hashes() -> np.ndarray:
    return np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False)
class SourceRecord:
    """Each array is sorted, and has no repeats."""

    trained: np.ndarray = field(default_factory=_no_hashes)
    held_out: np.ndarray = field(default_factory=_no_hashes)  # used to choose a checkpoint
    unknown_runs: int = 0  # the number of runs whose sources could not be found

    @classmethod
    def from_hashes(cls, trained: np.ndarray, held_out: np.ndarray) -> Self:
        return cls(np.unique(trained), np.unique(held_out))

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            with np.load(file) as stored:
                return cls(stored["trained"], stored["held_out"], int(stored["unknown_runs"]))
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(
                f"the model's {SOURCE_RECORD_FILE} cannot be read; restore that file, or remove it"
            ) from error

    def write(self, file: Path) -> None:
        content = BytesIO()
        np.savez(
            content, trained=self.trained, held_out=self.held_out, unknown_runs=self.unknown_runs
        )
        atomic_write(file, content.getvalue())

    def __or__(self, other: Self) -> Self:
        return type(self)(
            np.union1d(self.trained, other.trained),
            np.union1d(self.held_out, other.held_out),
            self.unknown_runs + other.unknown_runs,
        )

    def was_trained_on(self, sources: list[str]) -> np.ndarray:
        """A mask with one value for each source."""
        if not len(self.trained):
            return np.zeros(len(sources), bool)
        return is_among(source_hashes(sources), self.trained)

    def require_unseen_row(self, test: Corpus, label: str) -> None:
        """Raise InputError if the model was trained on every source of the test set."""
        if all(self.was_trained_on(batch["source"].to_pylist()).all() for _, batch in test.scan()):
            raise InputError(
                f"this model was trained on every segment of {label} ({len(test):,}), so "
                "none is left to score; choose another test set, or set "
                "`exclude_trained_sources` to false"
            )

    def choose_held_out(self, hashes: np.ndarray, size: int, seed: int) -> np.ndarray:
        """The indices of at most `size` distinct sources that were not trained on.

        Sources that were held out before come first. At most a tenth of the others are taken,
        because they are the reason to train the model further.
        """
        rng = np.random.default_rng([seed, 4])
        distinct, indices = np.unique(hashes, return_index=True)
        is_unseen = ~is_among(distinct, self.trained)
        was_held_out = is_among(distinct, self.held_out)
        reused = rng.permutation(indices[is_unseen & was_held_out])
        new = rng.permutation(indices[is_unseen & ~was_held_out])
        return np.concatenate([reused, new[: len(new) // 10]])[:size]


EMPTY_RECORD = SourceRecord()
