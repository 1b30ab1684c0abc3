"""What is doubtful in a dataset, and a copy without it."""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from pydantic import BaseModel

from mtcore.core.errors import InputError
from mtcore.core.languages import same_language
from mtcore.data.arrow_file import BatchFile, BatchWriter
from mtcore.data.corpus import Corpus, Progress, Selection, copy_rows, side_file, stage
from mtcore.data.language_id import wrong_language
from mtcore.data.leakage import source_keys
from mtcore.data.misalignment import AlignmentModel, misaligned

Flag = Literal["duplicate", "untranslated", "wrong_language", "misaligned"]
FLAGS: tuple[Flag, ...] = get_args(Flag)

_SCHEMA = pa.schema([(flag, pa.bool_()) for flag in FLAGS])
_BIN_STARTS = (0, 10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000)
_LETTER = regex.compile(r"\p{L}")


class LengthBin(BaseModel):
    """How many texts have at least `start` characters and fewer than `end`."""

    start: int
    end: int | None
    sources: int
    references: int


class CheckSummary(BaseModel):
    rows: int
    flagged: dict[Flag, int]  # a row can have several flags
    clean: int  # rows with none
    lengths: list[LengthBin]


def check_corpus(corpus: Corpus, progress: Progress | None = None) -> CheckSummary:
    """Check every row. The result is kept in a side file, so only the first call takes time."""
    path = side_file(corpus.path, "checks")
    checked = [corpus.digest, *corpus.direction]
    if path.exists() and (manifest := BatchFile(path).manifest)["checked"] == checked:
        return CheckSummary.model_validate(manifest["summary"])
    flags, lengths = _inspect(corpus, stage(progress, 0, 0.98))
    summary = CheckSummary(
        rows=len(corpus),
        flagged={flag: int(rows.sum()) for flag, rows in flags.items()},
        clean=len(corpus) - int(np.logical_or.reduce(list(flags.values())).sum()),
        lengths=lengths,
    )
    writer = BatchWriter(path, _SCHEMA)
    try:
        writer.write(pa.record_batch([flags[flag] for flag in FLAGS], schema=_SCHEMA))
        writer.finish({"checked": checked, "summary": summary.model_dump()})
    finally:
        writer.discard()
    if progress:
        progress(1.0)
    return summary


def flagged_rows(corpus: Corpus, flag: Flag) -> Selection:
    return Selection(corpus, np.flatnonzero(_mask(corpus, [flag])))


def clean_corpus(
    corpus: Corpus, out: Path, drop: Collection[Flag] = FLAGS, progress: Progress | None = None
) -> Corpus:
    """A copy without the rows that have any flag in `drop`."""
    keep = ~_mask(corpus, drop, stage(progress, 0, 0.9))
    if not keep.any():
        raise InputError("every row is flagged, so the cleaned copy would be empty")
    return copy_rows(corpus, keep, out, stage(progress, 0.9, 1))


def _mask(corpus: Corpus, flags: Collection[Flag], progress: Progress | None = None) -> np.ndarray:
    if unknown := set(flags) - set(FLAGS):
        raise InputError(f"there is no check {min(unknown)!r}; the checks are {', '.join(FLAGS)}")
    check_corpus(corpus, progress)
    mask = np.zeros(len(corpus), bool)
    for start, batch in BatchFile(side_file(corpus.path, "checks")).scan():
        for flag in flags:
            mask[start : start + len(batch)] |= batch[flag].to_numpy(zero_copy_only=False)
    return mask


def _inspect(corpus: Corpus, progress: Progress) -> tuple[dict[Flag, np.ndarray], list[LengthBin]]:
    flags = {flag: np.zeros(len(corpus), bool) for flag in FLAGS}
    hashes = np.empty(len(corpus), np.uint64)
    evidence = np.empty(len(corpus), np.float32)
    source_bins, reference_bins = np.zeros((2, len(_BIN_STARTS)), np.int64)
    model = AlignmentModel(corpus) if corpus.has_references else None
    for start, batch in corpus.scan(progress):
        rows = slice(start, start + len(batch))
        sources, references = batch["source"].to_pylist(), batch["references"].flatten()
        targets = references.to_pylist()
        owners = pc.list_parent_indices(batch["references"]).to_numpy()
        source_bins += _histogram(batch["source"])
        reference_bins += _histogram(references)
        rest = batch["references"].to_pylist()
        if corpus.is_rated:  # one source has many translations, and one translation many raters
            rest = [[*row, by] for row, by in zip(rest, batch["rating"].to_pylist(), strict=True)]
        hashes[rows] = _hashes(sources, rest)
        flags["wrong_language"][rows] = wrong_language(sources, corpus.direction.source)
        if not model:
            continue
        # A row is flagged if any of its references is.
        paired = [sources[owner] for owner in owners.tolist()]
        copied = np.array(_copied(paired, targets)) & (not same_language(*corpus.direction))
        foreign = np.array(wrong_language(targets, corpus.direction.target)) & ~copied
        flags["untranslated"][start + owners[copied]] = True
        flags["wrong_language"][start + owners[foreign]] = True
        # A copy, or a text in another language, says nothing about where its row belongs.
        each = np.where(copied | foreign, 0, model.evidence(paired, targets))
        evidence[rows] = np.minimum.reduceat(each, np.unique(owners, return_index=True)[1])
    flags["duplicate"][:] = True
    flags["duplicate"][np.unique(hashes, return_index=True)[1]] = False
    if model:
        flags["misaligned"] = misaligned(evidence)
    bins = zip(_BIN_STARTS, (*_BIN_STARTS[1:], None), source_bins, reference_bins, strict=True)
    return flags, [LengthBin(start=a, end=b, sources=c, references=d) for a, b, c, d in bins]


def _copied(sources: Sequence[str], targets: Sequence[str]) -> list[bool]:
    """Whether each target is its source again. A number or an emoji has nothing to translate."""
    pairs = zip(source_keys(sources), source_keys(targets), strict=True)
    return [source == target and bool(_LETTER.search(source)) for source, target in pairs]


def _hashes(sources: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    rows = ("\0".join([source, *rest]) for source, rest in zip(sources, references, strict=True))
    digests = (hashlib.blake2b(row.encode(), digest_size=8).digest() for row in rows)
    return np.frombuffer(b"".join(digests), np.uint64)


def _histogram(texts: pa.Array) -> np.ndarray:
    bins = np.searchsorted(_BIN_STARTS, pc.utf8_length(texts).to_numpy(), side="right") - 1
    return np.bincount(bins, minlength=len(_BIN_STARTS))
