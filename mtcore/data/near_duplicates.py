"""Groups rows whose sources are nearly the same, by MinHash and locality-sensitive hashing."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mtcore.data.corpus import Corpus, ProgressCallback, sub_progress
from mtcore.data.leakage import source_keys

_SHINGLE_BYTES = 5  # In UTF-8, this is about one short word, or two Chinese characters.
_HASH_COUNT = 96  # A signature keeps one byte of each hash.
_BAND_TYPE = np.uint32  # A band is four bytes of a signature, read as one number.
_MIN_JACCARD_SIMILARITY = 0.6
_PAIRS_PER_CHUNK = 100_000
_DIGITS = re.compile(r"\d+")
# Each hash function multiplies by a different odd number.
_MULTIPLIERS = np.random.RandomState(0).randint(2**31, size=_HASH_COUNT, dtype=np.uint32) * 2 + 1
# Two constants of SplitMix64, which mix the bits of a number well.
_MIX_1 = np.uint64(0x9E3779B97F4A7C15)
_MIX_2 = np.uint64(0xBF58476D1CE4E5B9)


def group_near_duplicates(
    corpus: Corpus, temp_dir: Path, progress: ProgressCallback | None = None
) -> np.ndarray:
    """A group number for each row. If A is like B and B is like C, all three are one group."""
    with TemporaryFile(dir=temp_dir) as file:
        signatures = np.memmap(file, np.uint8, "w+", shape=(len(corpus), _HASH_COUNT))
        for start, batch in corpus.scan(sub_progress(progress, 0, 0.7)):
            signatures[start : start + len(batch)] = _minhash(batch["source"].to_pylist())
        groups = np.arange(len(corpus), dtype=np.int32)
        bands = signatures.view(_BAND_TYPE)
        band_count = bands.shape[1]
        band_progress = sub_progress(progress, 0.7, 1)
        signature_hashes = np.zeros(len(corpus), np.uint64)
        for band in range(band_count):
            buckets = np.array(bands[:, band])
            groups = _merge_groups(groups, buckets, signatures)
            signature_hashes = signature_hashes * _MIX_1 + buckets
            band_progress((band + 1) / band_count)
        # The bands very probably put equal sources in one group. This last merge guarantees it.
        return _merge_groups(groups, signature_hashes, signatures)


def _minhash(sources: Sequence[str]) -> np.ndarray:
    """(sources, hashes). The share of equal values in two rows estimates their similarity."""
    # Numbers are masked, so that "Order 12 has shipped" equals "Order 345 has shipped".
    keys = [_DIGITS.sub("0", key).encode().ljust(_SHINGLE_BYTES) for key in source_keys(sources)]
    joined_keys = np.frombuffer(b"".join(keys), np.uint8)
    shingles = np.zeros(len(joined_keys) - _SHINGLE_BYTES + 1, np.uint64)
    for offset in range(_SHINGLE_BYTES):
        shingles = shingles << np.uint64(8) | joined_keys[offset : offset + len(shingles)]
    # Leave out the shingles that continue into the next key.
    shingle_counts = np.array([len(key) for key in keys]) - _SHINGLE_BYTES + 1
    left_out_before = np.repeat(np.arange(len(keys)) * (_SHINGLE_BYTES - 1), shingle_counts)
    mixed = shingles[np.arange(shingle_counts.sum()) + left_out_before] * _MIX_1
    mixed = (mixed ^ mixed >> np.uint64(32)) * _MIX_2
    hashes = (mixed >> np.uint64(32)).astype(np.uint32)
    key_starts = np.cumsum(shingle_counts) - shingle_counts
    minima = [np.minimum.reduceat(hashes * multiplier, key_starts) for multiplier in _MULTIPLIERS]
    return (np.stack(minima, axis=1) >> 8).astype(np.uint8)


def _merge_groups(groups: np.ndarray, buckets: np.ndarray, signatures: np.ndarray) -> np.ndarray:
    """Merges the groups of rows that are adjacent in a bucket and have similar signatures."""
    order = np.argsort(buckets, kind="stable")
    left, right = order[:-1], order[1:]
    is_candidate = (buckets[left] == buckets[right]) & (groups[left] != groups[right])
    left, right = left[is_candidate], right[is_candidate]
    is_similar = np.zeros(len(left), bool)
    for start in range(0, len(left), _PAIRS_PER_CHUNK):
        chunk = slice(start, start + _PAIRS_PER_CHUNK)
        similarity = (signatures[left[chunk]] == signatures[right[chunk]]).mean(axis=1)
        is_similar[chunk] = similarity >= _MIN_JACCARD_SIMILARITY
    edges = (groups[left[is_similar]], groups[right[is_similar]])
    weights = np.ones(is_similar.sum(), bool)
    graph = sparse.coo_matrix((weights, edges), shape=(len(groups), len(groups)))
    _, components = connected_components(graph, directed=False)
    return components[groups]
