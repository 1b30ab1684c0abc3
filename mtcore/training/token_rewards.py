"""From error spans, or partial BLEU, to a reward for each sampled token."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtcore.metrics.base import Metric
from mtcore.segments import Annotation, Omission, Segment, Severity, SeverityMap, worst
from mtcore.text import SPACED_WORD, UNIT

Range = tuple[int, int]


def token_severities(
    text: str, ranges: Sequence[Range], annotation: Annotation
) -> list[Severity | None]:
    """The worst severity over each token's word; in scripts without spaces, over the token."""
    marks: list[Severity | None] = [None] * len(text)
    for span in annotation.spans:
        marks[span.start : span.end] = [span.severity] * (span.end - span.start)
    for word in SPACED_WORD.finditer(text):
        marks[word.start() : word.end()] = [worst(*marks[word.start() : word.end()])] * len(word[0])

    severities = []
    for start, end in ranges:
        own = [index for index in range(start, end) if not text[index].isspace()]
        if not own:  # a lone word-boundary piece belongs to the word it opens
            own = [len(text) - len(text[end:].lstrip())]
        severities.append(worst(*(marks[index] for index in own if index < len(text))))
    return severities


def span_rewards(
    text: str,
    ranges: Sequence[Range],
    finished: bool,
    annotation: Annotation,
    weights: SeverityMap,
    omission_weight: float,
) -> np.ndarray:
    """Each token's weight in the severity map.

    What is missing has no token, so the one written in its place pays: the next, or the end token.
    """
    rewards = np.array(
        [weights.weight(s) for s in token_severities(text, ranges, annotation)], float
    )
    if annotation.unscored_from is not None:
        # Text that the metric never read must not earn the reward for being correct.
        rewards[[end > annotation.unscored_from for _, end in ranges]] = weights.minor
    if not finished:
        rewards[-1] = weights.critical
    for omission in annotation.omissions:
        lost = len(UNIT.findall(omission.text))
        cost = omission_weight * lost * (weights.weight(omission.severity) - weights.correct)
        rewards[next((i for i, (_, end) in enumerate(ranges) if end > omission.at), -1)] += cost
    return rewards


def with_shortfall(annotation: Annotation, text: str, yardstick: str) -> Annotation:
    """Adds an omission at the end, of as many words as `text` falls short of another translation.

    What is left out has no span, so under a span model alone a policy learns to say less.
    """
    share = 1 - len(text) / max(len(yardstick), 1)
    lost = round(share * len(UNIT.findall(yardstick)))
    if lost <= 0 or annotation.omissions:
        return annotation
    return replace(annotation, omissions=(Omission(len(text), " ".join("…" * lost), "major"),))


def partial_scores(
    metric: Metric, segment: Segment, text: str, ranges: Sequence[Range]
) -> np.ndarray:
    """The rise in the sentence's score with each token, so that the rewards add up to its score."""
    prefixes = [text[:end] for _, end in ranges[:-1]] + [text]
    return np.diff(metric.sentences([segment] * len(prefixes), prefixes), prepend=0)
