"""The statistics of one system on one test set. Runs store them for later comparisons."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_json

from mtcore.analysis.significance import resampled_scores
from mtcore.core.inline_codes import remove_inline_codes
from mtcore.core.segments import SEVERITIES, Annotation, Segment, Severity
from mtcore.core.text import tokenize
from mtcore.metrics import METRICS
from mtcore.metrics.base import CorpusScore
from mtcore.processing.integrity import find_damage

# The label of each bucket, and the largest number of source words in it.
_LENGTH_BUCKETS = {"1–5": 5, "6–10": 10, "11–20": 20, "21–40": 40, "41+": np.inf}
_PRESERVED_KINDS = "number", "placeholder"  # the kinds of token that a translation must keep

CountedSide = Literal["references", "sources", "translations"]


class Bucket(BaseModel):
    """The scores on the segments whose source length is in one range."""

    segments: int
    scores: dict[str, float]


class Profile(BaseModel):
    digest: str
    """The hash of the translations. A comparison shows identical base outputs only once."""
    resamples: dict[str, list[float]]
    """For each metric, the scores on the bootstrap resamples."""
    by_length: dict[str, Bucket]
    errors: dict[Severity, float] | None
    """Spans and omissions per 100 words; None if no metric marked errors."""
    words_counted_in: CountedSide = "translations"
    """The texts whose words `errors` is relative to. Only version 1 counted the translations."""
    lost: dict[str, int]
    """The number of translations that lost or broke a `number`, and a `placeholder` or tag."""


class ErrorRates(BaseModel):
    errors: dict[Severity, float] | None
    words_counted_in: CountedSide


def build_profile(
    segments: Sequence[Segment],
    texts: Sequence[str],
    scores: Mapping[str, CorpusScore],
    annotations: Iterable[Annotation | None],
) -> Profile:
    target = segments[0].direction.target
    statistics = {name: np.array(score.statistics, float) for name, score in scores.items()}
    reducers = {name: partial(METRICS[name].reduce, target=target) for name in scores}

    source_lengths = []
    lost = dict.fromkeys(_PRESERVED_KINDS, 0)
    for segment, text in zip(segments, texts, strict=True):
        source_lengths.append(_count_words(segment.source))
        for token_kind in find_damage(segment, text).kinds:
            lost[token_kind] += 1

    bucket_indices = np.searchsorted(list(_LENGTH_BUCKETS.values()), source_lengths)
    by_length = {
        label: Bucket(
            segments=int(in_bucket.sum()),
            scores={name: reducers[name](statistics[name][in_bucket].sum(0)) for name in scores},
        )
        for index, label in enumerate(_LENGTH_BUCKETS)
        if (in_bucket := bucket_indices == index).any()
    }
    error_rates = measure_error_rates(zip(segments, annotations, strict=True))
    return Profile(
        digest=hashlib.sha256(to_json(texts)).hexdigest(),
        resamples={name: resampled_scores(statistics[name], reducers[name]) for name in scores},
        by_length=by_length,
        errors=error_rates.errors,
        words_counted_in=error_rates.words_counted_in,
        lost=lost,
    )


def _count_words(text: str) -> int:
    return sum(token.kind != "punctuation" for token in tokenize(remove_inline_codes(text)))


def measure_error_rates(rows: Iterable[tuple[Segment, Annotation | None]]) -> ErrorRates:
    """Errors per 100 words of the references, or of the sources if there are no references.

    The translation's own words are not counted, or a system could lower its rate by writing more.
    """
    counts = Counter[Severity]()
    word_count = 0
    is_marked = has_references = False
    for segment, annotation in rows:
        word_count += _count_words(segment.reference or segment.source)
        has_references |= bool(segment.references)
        if annotation and annotation.unscored_from != 0:  # 0 means that no metric read it
            is_marked = True
            counts.update(annotation.severities)
    rates = {severity: 100 * counts[severity] / max(word_count, 1) for severity in SEVERITIES}
    return ErrorRates(
        errors=rates if is_marked else None,
        words_counted_in="references" if has_references else "sources",
    )
