"""Word alignment between a sentence and its translation, from the model's attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.process import cdist

Spans = Sequence[tuple[int, int]]

_MIN_SIMILARITY = 70  # of spelling, out of 100
_SIMILARITY_WEIGHT = 3
_MAX_DISTANCE = 30  # in words
_SIMILARITY_BONUS = 0.05
_POSITION_WEIGHT = 0.15  # so position decides only for a word that attends little to the source


@dataclass(frozen=True)
class Attention:
    """How much each token of a translation attends to each token of its source."""

    weights: np.ndarray  # (target tokens, source tokens)
    source_offsets: Spans
    target_offsets: Spans


def align_words(
    source: str, source_spans: Spans, text: str, spans: Spans, attention: Attention | None
) -> np.ndarray:
    """For each word of `text`, a distribution over the source's words: (words, source words).

    Similar spelling and similar position count too. They are all that is known for a model that
    has no attention.
    """
    distance = np.subtract.outer(_relative_positions(spans), _relative_positions(source_spans))
    closeness = np.exp(-np.minimum(np.abs(distance) * len(source_spans), _MAX_DISTANCE))
    weights = _normalize(closeness) * (_POSITION_WEIGHT if attention else _SIMILARITY_BONUS / 5)
    if attention:
        weights += (
            _normalize(overlap(spans, attention.target_offsets))
            @ attention.weights
            @ overlap(source_spans, attention.source_offsets).T
        )
    words = [text[start:end].casefold() for start, end in spans]
    source_words = [source[start:end].casefold() for start, end in source_spans]
    similarity = cdist(words, source_words, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY) / 100
    nearest_similar = _normalize(similarity * closeness)  # a source can have the same word twice
    weights *= 1 + _SIMILARITY_WEIGHT * similarity
    return _normalize(weights + _SIMILARITY_BONUS * nearest_similar)


def _relative_positions(spans: Spans) -> np.ndarray:
    return (np.arange(len(spans)) + 0.5) / max(len(spans), 1)


def overlap(words: Spans, tokens: Spans) -> np.ndarray:
    """(words, tokens): 1 where the two share a character."""
    word_starts, word_ends = np.reshape(words, (-1, 2)).T
    token_starts, token_ends = np.reshape(tokens, (-1, 2)).T
    shared = np.minimum.outer(word_ends, token_ends) - np.maximum.outer(word_starts, token_starts)
    return (shared > 0).astype(float)


def _normalize(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-30)
