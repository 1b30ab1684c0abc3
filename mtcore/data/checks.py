"""Flags the suspicious rows of a dataset, and makes a copy without them."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from pydantic import BaseModel

from mtcore.core.errors import InputError
from mtcore.core.inline_codes import remove_inline_codes
from mtcore.core.languages import same_language
from mtcore.data.arrow_file import ArrowFileReader, ArrowFileWriter
from mtcore.data.corpus import (
    Corpus,
    ProgressCallback,
    Selection,
    copy_rows,
    side_file,
    sub_progress,
)
from mtcore.data.language_id import wrong_language
from mtcore.data.leakage import source_keys
from mtcore.data.misalignment import PairScorer, flag_misaligned

Flag = Literal["duplicate", "untranslated", "wrong_language", "misaligned"]
FLAGS: tuple[Flag, ...] = get_args(Flag)

_SCHEMA = pa.schema([(flag, pa.bool_()) for flag in FLAGS])
_BIN_STARTS = (0, 10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000)
_BIN_ENDS = (*_BIN_STARTS[1:], None)
_ANY_LETTER = regex.compile(r"\p{L}")


class LengthBin(BaseModel):
    """How many texts have at least `start` characters and fewer than `end`."""

    start: int
    end: int | None
    sources: int
    references: int


class CheckSummary(BaseModel):
    rows: int
    flagged: dict[Flag, int]  # A row can have several flags.
    clean: int  # The number of rows without a flag.
    lengths: list[LengthBin]


def check_corpus(corpus: Corpus, progress: ProgressCallback | None = None) -> CheckSummary:
    """Checks every row. The result is cached in a side file, so only the first call takes time."""
    path = side_file(corpus.path, "checks")
    cache_key = [corpus.digest, *corpus.direction]
    if path.exists() and (manifest := ArrowFileReader(path).manifest)["checked"] == cache_key:
        return CheckSummary.model_validate(manifest["summary"])
    masks, lengths = _run_checks(corpus, sub_progress(progress, 0, 0.98))
    summary = CheckSummary(
        rows=len(corpus),
        flagged={flag: int(mask.sum()) for flag, mask in masks.items()},
        clean=len(corpus) - int(np.logical_or.reduce(list(masks.values())).sum()),
        lengths=lengths,
    )
    with closing(ArrowFileWriter(path, _SCHEMA)) as writer:
        writer.write(pa.record_batch([masks[flag] for flag in FLAGS], schema=_SCHEMA))
        writer.finish({"checked": cache_key, "summary": summary.model_dump()})
    if progress:
        progress(1.0)
    return summary


def flagged_rows(corpus: Corpus, flag: Flag) -> Selection:
    return Selection(corpus, np.flatnonzero(_flagged_mask(corpus, [flag])))


def clean_corpus(
    corpus: Corpus,
    out: Path,
    drop: Collection[Flag] = FLAGS,
    progress: ProgressCallback | None = None,
) -> Corpus:
    """Writes a copy without the rows that have any of the flags in `drop`."""
    keep = ~_flagged_mask(corpus, drop, sub_progress(progress, 0, 0.9))
    if not keep.any():
        raise InputError("every row is flagged, so the cleaned copy would be empty")
    return copy_rows(corpus, keep, out, sub_progress(progress, 0.9, 1))


def _flagged_mask(
    corpus: Corpus, flags: Collection[Flag], progress: ProgressCallback | None = None
) -> np.ndarray:
    if unknown := set(flags) - set(FLAGS):
        raise InputError(f"there is no check {min(unknown)!r}; the checks are {', '.join(FLAGS)}")
    check_corpus(corpus, progress)
    mask = np.zeros(len(corpus), bool)
    for start, batch in ArrowFileReader(side_file(corpus.path, "checks")).scan():
        for flag in flags:
            mask[start : start + len(batch)] |= batch[flag].to_numpy(zero_copy_only=False)
    return mask


def _run_checks(
    corpus: Corpus, progress: ProgressCallback
) -> tuple[dict[Flag, np.ndarray], list[LengthBin]]:
    """Returns a mask of rows for each flag, and the histogram of text lengths."""
    masks = {flag: np.zeros(len(corpus), bool) for flag in FLAGS}
    row_hashes = np.empty(len(corpus), np.uint64)
    row_scores = np.empty(len(corpus), np.float32)
    source_counts = np.zeros(len(_BIN_STARTS), np.int64)
    reference_counts = np.zeros(len(_BIN_STARTS), np.int64)
    scorer = PairScorer(corpus) if corpus.has_references else None
    for start, batch in corpus.scan(progress):
        rows = slice(start, start + len(batch))
        sources = _without_codes(batch["source"].to_pylist())
        references = list(map(_without_codes, batch["references"].to_pylist()))
        pair_targets = [text for texts in references for text in texts]
        source_counts += _length_histogram(sources)
        reference_counts += _length_histogram(pair_targets)
        ratings = batch["rating"].to_pylist() if corpus.is_rated else None
        row_hashes[rows] = _hash_rows(sources, references, ratings)
        masks["wrong_language"][rows] = wrong_language(sources, corpus.direction.source)
        if not scorer:
            continue
        # Each reference is checked with its source. A row is flagged if any of its pairs is.
        pair_rows = pc.list_parent_indices(batch["references"]).to_numpy()
        pair_sources = [sources[row] for row in pair_rows.tolist()]
        copied = _are_copies(pair_sources, pair_targets) & (not same_language(*corpus.direction))
        foreign = np.array(wrong_language(pair_targets, corpus.direction.target)) & ~copied
        masks["untranslated"][start + pair_rows[copied]] = True
        masks["wrong_language"][start + pair_rows[foreign]] = True
        # A copy, or a text in another language, does not show whether its row is aligned.
        pair_scores = np.where(copied | foreign, 0, scorer.score(pair_sources, pair_targets))
        _, first_pairs = np.unique(pair_rows, return_index=True)
        row_scores[rows] = np.minimum.reduceat(pair_scores, first_pairs)
    _, first_occurrences = np.unique(row_hashes, return_index=True)
    masks["duplicate"][:] = True
    masks["duplicate"][first_occurrences] = False
    if scorer:
        masks["misaligned"] = flag_misaligned(row_scores)
    return masks, [
        LengthBin(start=start, end=end, sources=source_counts[i], references=reference_counts[i])
        for i, (start, end) in enumerate(zip(_BIN_STARTS, _BIN_ENDS, strict=True))
    ]


def _are_copies(sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """Whether each target repeats its source. A source without letters needs no translation."""
    pairs = zip(source_keys(sources), source_keys(targets), strict=True)
    return np.array(
        [source == target and bool(_ANY_LETTER.search(source)) for source, target in pairs]
    )


def _without_codes(texts: Iterable[str]) -> list[str]:
    """Inline codes are equal in every language, so they would hide a fault of the words."""
    return list(map(remove_inline_codes, texts))


def _hash_rows(
    sources: Sequence[str], references: Sequence[Sequence[str]], ratings: Sequence[str] | None
) -> np.ndarray:
    rows = [[source, *texts] for source, texts in zip(sources, references, strict=True)]
    if ratings:  # A row with another translation or another rater is not a duplicate.
        for row, rating in zip(rows, ratings, strict=True):
            row.append(rating)
    digests = (hashlib.blake2b("\0".join(row).encode(), digest_size=8).digest() for row in rows)
    return np.frombuffer(b"".join(digests), np.uint64)


def _length_histogram(texts: Sequence[str]) -> np.ndarray:
    bins = np.searchsorted(_BIN_STARTS, list(map(len, texts)), side="right") - 1
    return np.bincount(bins, minlength=len(_BIN_STARTS))
