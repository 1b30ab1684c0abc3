"""All that a comparison needs to know of one system on one test set."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_json

from mtcore.analysis.significance import resampled_scores
from mtcore.core.segments import SEVERITIES, Annotation, Segment, Severity
from mtcore.core.text import split
from mtcore.metrics import METRICS
from mtcore.metrics.base import CorpusScore

_LENGTHS = {"1–5": 5, "6–10": 10, "11–20": 20, "21–40": 40, "41+": np.inf}  # source words, at most


class Bucket(BaseModel):
    segments: int
    scores: dict[str, float]


class Profile(BaseModel):
    digest: str
    """Of the translations, so that runs with the same base output show it once."""
    resamples: dict[str, list[float]]
    by_length: dict[str, Bucket]
    errors: dict[Severity, float] | None
    """Spans and omissions per 100 words of the translations; None if nothing marked them."""
    lost: dict[str, int]
    """Segments that lack a `number` or a `placeholder` that source and reference both have."""


def profile(
    segments: Sequence[Segment],
    texts: Sequence[str],
    scores: Mapping[str, CorpusScore],
    annotations: Sequence[Annotation | None],
) -> Profile:
    target = segments[0].direction.target
    statistics = {name: np.array(score.statistics, float) for name, score in scores.items()}
    reducers = {name: partial(METRICS[name].reduce, target=target) for name in scores}
    lengths, words, lost = [], 0, {"number": 0, "placeholder": 0}
    for segment, text in zip(segments, texts, strict=True):
        source, written = split(segment.source), split(text)
        lengths.append(sum(unit.kind != "punctuation" for unit in source))
        words += sum(unit.kind != "punctuation" for unit in written)
        # Translators turn "7 pm" into "19 Uhr", so only what the reference also keeps is due.
        due = Counter((unit.kind, unit.value) for unit in source if unit.kind in lost)
        if due and segment.reference:
            due &= Counter((unit.kind, unit.value) for unit in split(segment.reference))
        if due:
            for kind in {kind for kind, _ in due - Counter((u.kind, u.value) for u in written)}:
                lost[kind] += 1

    bucket_of = np.searchsorted(list(_LENGTHS.values()), lengths)
    by_length = {
        label: Bucket(
            segments=int(rows.sum()),
            scores={name: reducers[name](statistics[name][rows].sum(0)) for name in scores},
        )
        for index, label in enumerate(_LENGTHS)
        if (rows := bucket_of == index).any()
    }
    found = Counter(severity for one in annotations if one for severity in one.severities)
    return Profile(
        digest=hashlib.sha256(to_json(texts)).hexdigest(),
        resamples={name: resampled_scores(statistics[name], reducers[name]) for name in scores},
        by_length=by_length,
        errors={s: 100 * found[s] / max(words, 1) for s in SEVERITIES}
        if any(annotations)
        else None,
        lost=lost,
    )
