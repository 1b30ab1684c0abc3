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
from mtcore.core.segments import SEVERITIES, Annotation, Segment, Severity
from mtcore.core.text import TextToken, tokenize
from mtcore.metrics import METRICS
from mtcore.metrics.base import CorpusScore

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
    """The number of translations that lack a `number` or a `placeholder` that both the source and
    the reference have."""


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
        source_tokens = tokenize(segment.source)
        source_lengths.append(_count_words(source_tokens))
        for token_kind in _lost_token_kinds(source_tokens, segment.reference, text):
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


def _count_words(tokens: Sequence[TextToken]) -> int:
    return sum(token.kind != "punctuation" for token in tokens)


def _lost_token_kinds(
    source_tokens: Sequence[TextToken], reference: str | None, text: str
) -> set[str]:
    """The kinds of which the translation lacks a token that it should have kept."""

    def count_preserved(side: Sequence[TextToken]) -> Counter[tuple[str, str]]:
        return Counter(
            (token.kind, token.value) for token in side if token.kind in _PRESERVED_KINDS
        )

    required = count_preserved(source_tokens)
    # A translator may turn "7 pm" into "19 Uhr", so only what the reference keeps is required.
    if required and reference:
        required &= count_preserved(tokenize(reference))
    if not required:
        return set()
    return {token_kind for token_kind, _ in required - count_preserved(tokenize(text))}


def measure_error_rates(rows: Iterable[tuple[Segment, Annotation | None]]) -> ErrorRates:
    """Errors per 100 words of the references, or of the sources if there are no references.

    The translation's own words are not counted, or a system could lower its rate by writing more.
    """
    counts = Counter[Severity]()
    word_count = 0
    is_marked = has_references = False
    for segment, annotation in rows:
        word_count += _count_words(tokenize(segment.reference or segment.source))
        has_references |= bool(segment.references)
        if annotation:
            is_marked = True
            counts.update(annotation.severities)
    rates = {severity: 100 * counts[severity] / max(word_count, 1) for severity in SEVERITIES}
    return ErrorRates(
        errors=rates if is_marked else None,
        words_counted_in="references" if has_references else "sources",
    )
