"""Finds test and dev sources in training data."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import blake2b
from itertools import islice, pairwise

import numpy as np

from mtcore.core.inline_codes import remove_inline_codes
from mtcore.data.arrow_file import BATCH_ROWS
from mtcore.data.corpus import Corpus, ProgressCallback

# From this code point on, Unicode has only ideographs, tags and private-use characters.
_HIGHER_PLANES_START = 0x20000


def source_key(text: str) -> str:
    """The form in which sources are compared.

    It ignores inline codes, case, spacing, punctuation and width. Tuned models store hashes of
    these keys, so the key of a text must never change.
    """
    return source_keys([text])[0]


def source_keys(texts: Sequence[str]) -> list[str]:
    """The `source_key` of each text. This is many times faster than one call for each."""
    folded = [unicodedata.normalize("NFKC", remove_inline_codes(text)).casefold() for text in texts]
    code_points = np.frombuffer("".join(folded).encode("utf-32-le"), "<u4")
    kept_indices = np.flatnonzero(_kept_code_points().take(code_points))
    joined_keys = code_points.take(kept_indices).tobytes().decode("utf-32-le")
    bounds = np.searchsorted(kept_indices, np.cumsum([0, *map(len, folded)])).tolist()
    # A text that has only punctuation keeps it. Otherwise "?" would be the same as "...".
    return [
        joined_keys[start:end] or "".join(text.split())
        for (start, end), text in zip(pairwise(bounds), folded, strict=True)
    ]


def source_hashes(texts: Sequence[str]) -> np.ndarray:
    """A 64-bit hash of each text's `source_key`."""
    digests = (blake2b(key.encode(), digest_size=8).digest() for key in source_keys(texts))
    return np.frombuffer(b"".join(digests), "<u8")


def corpus_hashes(
    corpus: Corpus, rows: np.ndarray | None = None, progress: ProgressCallback | None = None
) -> np.ndarray:
    """The `source_hashes` of all the rows, or of these sorted rows."""
    hashes = [np.empty(0, np.uint64)]
    for start, batch in corpus.scan(progress):
        sources = batch["source"]
        if rows is not None:
            first, end = np.searchsorted(rows, [start, start + len(batch)])
            sources = sources.take(rows[first:end] - start)
        hashes.append(source_hashes(sources.to_pylist()))
    return np.concatenate(hashes)


def is_among(hashes: np.ndarray, sorted_hashes: np.ndarray) -> np.ndarray:
    """Like `np.isin`, but it does not sort or copy the second array, which can be very large."""
    if not len(sorted_hashes):
        return np.zeros(len(hashes), bool)
    return sorted_hashes.take(np.searchsorted(sorted_hashes, hashes), mode="clip") == hashes


def find_sources(corpus: Corpus, sources: Iterable[str]) -> np.ndarray:
    """The sorted indices of the rows whose source has the same key as any of `sources`."""
    wanted_keys: set[str] = set()
    remaining = iter(sources)
    while chunk := list(islice(remaining, BATCH_ROWS)):
        wanted_keys.update(source_keys(chunk))
    matches = [np.empty(0, np.int64)]
    if wanted_keys:
        for start, batch in corpus.scan():
            keys = source_keys(batch["source"].to_pylist())
            matches.append(start + np.flatnonzero([key in wanted_keys for key in keys]))
    return np.concatenate(matches)


@cache
def _kept_code_points() -> np.ndarray:
    """A mask of all code points. It is false for punctuation, spaces and invisible controls."""
    mask = np.ones(sys.maxunicode + 1, bool)
    categories = map(unicodedata.category, map(chr, range(_HIGHER_PLANES_START)))
    mask[:_HIGHER_PLANES_START] = [
        not category.startswith(("P", "Z", "Cc", "Cf")) for category in categories
    ]
    return mask
