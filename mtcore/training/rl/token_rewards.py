"""From error spans, or from partial BLEU, to a reward for each token of one rollout.

`offsets` gives each token's start and end in the text. Every result has shape (tokens,).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtcore.core.segments import (
    Annotation,
    Omission,
    Segment,
    Severity,
    SeverityMap,
    worst_severity,
)
from mtcore.core.text import SPACED_WORD, TOKEN_PATTERN, words
from mtcore.metrics.base import Metric

Offsets = Sequence[tuple[int, int]]


def token_severities(text: str, offsets: Offsets, annotation: Annotation) -> list[Severity | None]:
    """The worst severity in each token's word. In scripts without spaces, in the token itself."""
    by_character: list[Severity | None] = [None] * len(text)
    for span in annotation.spans:
        by_character[span.start : span.end] = [span.severity] * (span.end - span.start)
    for word in SPACED_WORD.finditer(text):
        start, end = word.span()
        by_character[start:end] = [worst_severity(*by_character[start:end])] * (end - start)
    severities = []
    for start, end in offsets:
        indices = [index for index in range(start, end) if not text[index].isspace()]
        if not indices:  # a token that is only a space belongs to the next word
            indices = [len(text) - len(text[end:].lstrip())]
        severities.append(
            worst_severity(*(by_character[index] for index in indices if index < len(text)))
        )
    return severities


def span_rewards(
    text: str,
    offsets: Offsets,
    finished: bool,
    annotation: Annotation,
    severity_map: SeverityMap,
    omission_weight: float,
) -> np.ndarray:
    """Each token's weight in the severity map.

    An omission has no token, so its cost goes to the next token, which may be the end token.
    """
    severities = token_severities(text, offsets, annotation)
    rewards = np.array([severity_map.weight(severity) for severity in severities], float)
    if annotation.unscored_from is not None:
        # Text that the metric did not read must not get the reward for being correct.
        rewards[[end > annotation.unscored_from for _, end in offsets]] = severity_map.minor
    if not finished:
        rewards[-1] = severity_map.critical
    for omission in annotation.omissions:
        word_count = len(TOKEN_PATTERN.findall(omission.text))
        word_cost = severity_map.weight(omission.severity) - severity_map.correct
        next_token = next((i for i, (_, end) in enumerate(offsets) if end > omission.at), -1)
        rewards[next_token] += omission_weight * word_count * word_cost
    return rewards


def add_length_omission(annotation: Annotation, text: str, length_reference: str) -> Annotation:
    """If `text` is shorter than another translation, mark the difference as omitted at its end.

    Omitted words have no span. Without this, a policy that is rewarded by spans learns to say less.
    """
    missing_share = 1 - len(text) / max(len(length_reference), 1)
    word_count = round(missing_share * len(TOKEN_PATTERN.findall(length_reference)))
    if word_count <= 0 or annotation.omissions:
        return annotation
    placeholders = " ".join(["…"] * word_count)
    return replace(annotation, omissions=(Omission(len(text), placeholders, "major"),))


def add_untranslated_omissions(annotation: Annotation, text: str, source: str) -> Annotation:
    """Mark an omission at each major or critical error that is a word copied from the source.

    A copy has the right names, numbers, punctuation and length. If its other words cost only as
    much as wrong translations do, a weak model gets its best reward by not translating at all.
    """
    source_words = set(words(source.casefold()))
    serious_spans = [span for span in annotation.spans if span.severity != "minor"]
    omissions = [
        Omission(word.start(), "…", "major")
        for word in SPACED_WORD.finditer(text)
        if word[0].casefold() in source_words
        and any(span.start < word.end() and word.start() < span.end for span in serious_spans)
    ]
    in_order = sorted([*annotation.omissions, *omissions], key=lambda omission: omission.at)
    return replace(annotation, omissions=tuple(in_order))


def partial_scores(metric: Metric, segment: Segment, text: str, offsets: Offsets) -> np.ndarray:
    """How much each token raises the score of the text so far. They add up to the final score."""
    prefixes = [text[:end] for _, end in offsets[:-1]] + [text]
    return np.diff(metric.score_sentences([segment] * len(prefixes), prefixes), prepend=0)
