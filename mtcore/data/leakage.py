"""Finds test and dev sources in training data."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice, pairwise

import numpy as np

from mtcore.data.corpus import Corpus


def source_key(text: str) -> str:
    """The form in which two sources count as one: no case, spacing, punctuation or width."""
    return source_keys([text])[0]


def source_keys(texts: Sequence[str]) -> list[str]:
    """`source_key` of each text, many times faster than one by one."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    points = np.frombuffer("".join(folded).encode("utf-32-le"), "<u4")
    kept = np.flatnonzero(_significant().take(points))
    joined = points.take(kept).tobytes().decode("utf-32-le")
    bounds = np.searchsorted(kept, np.cumsum([0, *map(len, folded)])).tolist()
    # A text of punctuation alone keeps it, or "?" would be the same as "...".
    return [
        joined[start:end] or "".join(text.split())
        for (start, end), text in zip(pairwise(bounds), folded, strict=True)
    ]


def find_sources(corpus: Corpus, sources: Iterable[str]) -> np.ndarray:
    """The rows, in order, whose source has the same key as any of `sources`."""
    wanted: set[str] = set()
    remaining = iter(sources)
    while chunk := list(islice(remaining, 8192)):
        wanted.update(source_keys(chunk))
    found = [np.empty(0, np.int64)]
    for start, batch in corpus.scan() if wanted else ():
        keys = source_keys(batch["source"].to_pylist())
        found.append(start + np.flatnonzero(list(map(wanted.__contains__, keys))))
    return np.concatenate(found)


@cache
def _significant() -> np.ndarray:
    """For each code point: is it more than punctuation, space or an invisible control?"""
    table = np.ones(sys.maxunicode + 1, bool)
    # The higher planes hold only ideographs, tags and private characters.
    categories = map(unicodedata.category, map(chr, range(0x20000)))
    table[:0x20000] = [kind[0] not in "PZ" and kind not in ("Cc", "Cf") for kind in categories]
    return table
