"""Joins corpora into one, in the order given."""

from collections.abc import Sequence
from pathlib import Path

from mtcore.data.corpus import Corpus, CorpusWriter, ProgressCallback, sub_progress


def merge_corpora(
    corpora: Sequence[Corpus], out: Path, progress: ProgressCallback | None = None
) -> Corpus:
    """The corpora must have the same type of rows. The result has the first one's direction."""
    total = sum(map(len, corpora))
    done = 0
    with CorpusWriter(out, corpora[0].direction) as writer:
        for corpus in corpora:
            step = sub_progress(progress, done / total, (done + len(corpus)) / total)
            for _, batch in corpus.scan(step):
                writer.add_batch(batch)
            done += len(corpus)
    return Corpus(out)
