"""Groups rows whose sources are nearly the same, by MinHash and locality-sensitive hashing."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mtcore.data.corpus import Corpus, Progress, stage
from mtcore.data.leakage import source_keys

_SHINGLE = 5  # bytes of UTF-8: about one short word, or two Chinese characters
_HASHES = 96  # one byte is kept of each
_BAND = 4  # so that a band is one uint32
_MIN_SIMILARITY = 0.6  # Jaccard, of the two sets of shingles
_PAIRS_AT_ONCE = 100_000
_DIGITS = re.compile(r"\d+")
_MULTIPLIERS = np.random.RandomState(0).randint(2**31, size=_HASHES, dtype=np.uint32) * 2 + 1


def group_rows(corpus: Corpus, scratch: Path, progress: Progress | None = None) -> np.ndarray:
    """A group number for each row. Likeness is transitive: a chain of rows is one group."""
    with TemporaryFile(dir=scratch) as file:
        signatures = np.memmap(file, np.uint8, "w+", shape=(len(corpus), _HASHES))
        for start, batch in corpus.scan(stage(progress, 0, 0.7)):
            signatures[start : start + len(batch)] = _signatures(batch["source"].to_pylist())
        groups = np.arange(len(corpus), dtype=np.int32)
        bands = signatures.view(np.uint32)
        whole = np.zeros(len(corpus), np.uint64)
        for band in range(bands.shape[1]):
            buckets = np.array(bands[:, band])
            groups = _merge(groups, buckets, signatures)
            whole = whole * np.uint64(0x9E3779B97F4A7C15) + buckets
            stage(progress, 0.7, 1)((band + 1) / bands.shape[1])
        # The bands make it very likely that equal sources meet. This makes it certain.
        return _merge(groups, whole, signatures)


def _signatures(sources: Sequence[str]) -> np.ndarray:
    """(sources, hashes): two rows agree on about the share of shingles that they have in common."""
    # "Order 12 has shipped" and "Order 345 has shipped" are one template.
    keys = [_DIGITS.sub("0", key).encode().ljust(_SHINGLE) for key in source_keys(sources)]
    data = np.frombuffer(b"".join(keys), np.uint8)
    lengths = np.array([len(key) for key in keys])
    shingles = np.zeros(len(data) - _SHINGLE + 1, np.uint64)
    for offset in range(_SHINGLE):
        shingles = shingles << np.uint64(8) | data[offset : offset + len(shingles)]
    # Leave out those that run on into the next key.
    counts = lengths - _SHINGLE + 1
    inside = np.arange(counts.sum()) + np.repeat(np.arange(len(keys)) * (_SHINGLE - 1), counts)
    mixed = shingles[inside] * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    hashed = (mixed >> np.uint64(32)).astype(np.uint32)
    starts = np.cumsum(counts) - counts
    least = [np.minimum.reduceat(hashed * multiplier, starts) for multiplier in _MULTIPLIERS]
    return (np.stack(least, axis=1) >> 8).astype(np.uint8)


def _merge(groups: np.ndarray, buckets: np.ndarray, signatures: np.ndarray) -> np.ndarray:
    """Join the groups of rows that are neighbours in a bucket and whose signatures agree."""
    order = np.argsort(buckets, kind="stable")
    first, second = order[:-1], order[1:]
    candidates = (buckets[first] == buckets[second]) & (groups[first] != groups[second])
    first, second = first[candidates], second[candidates]
    alike = np.zeros(len(first), bool)
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        agreement = (signatures[first[part]] == signatures[second[part]]).mean(axis=1)
        alike[part] = agreement >= _MIN_SIMILARITY
    edges = np.ones(alike.sum(), bool), (groups[first[alike]], groups[second[alike]])
    graph = sparse.coo_matrix(edges, shape=(len(groups), len(groups)))
    return connected_components(graph, directed=False)[1][groups]
