"""Finds rows whose target is probably the translation of some other source.

Each row's score is a log-likelihood ratio of "translation" against "unrelated sentence". It comes
from the lengths (following Gale and Church, 1993), the numbers, and a lexicon that is learnt from
the corpus itself. Misaligned rows are usually consecutive, so a two-state Viterbi search then
labels the rows together.
"""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from scipy import sparse

from mtcore.core.inline_codes import remove_inline_codes
from mtcore.core.text import UNSPACED_CHARACTER, normalized_numbers
from mtcore.data.corpus import Corpus

# The lexicon.
_SAMPLE_ROWS = 20_000
_MAX_STEMS_PER_TEXT = 60  # The time to learn the lexicon is quadratic in this.
_MIN_COUNT = 4
_MIN_DICE = 0.25
_MAX_TRANSLATION_RATE = 0.9
# Neighbouring sentences share a topic, so they share more words than random sentences do.
_MIN_UNRELATED_RATE = 0.03
# A stem is the first five letters of a word, or one character of a script without spaces.
# Listing a-z first does not change the class, but makes the common case faster.
_STEM_LETTER = rf"[a-z||[\p{{L}}\p{{M}}--{UNSPACED_CHARACTER}]]"
_STEM = regex.compile(
    rf"(?|({_STEM_LETTER}{{1,5}}){_STEM_LETTER}*+|({UNSPACED_CHARACTER}))", regex.V1
)

# The next values are fixed. If they were learnt, a fully misaligned corpus would look normal.
# How often a number in the source is also in its translation, and in an unrelated sentence:
_NUMBER_TRANSLATION_RATE = 0.8
_NUMBER_UNRELATED_RATE = 0.05
# The variance of the log length ratio is _BASE_VARIANCE + _SHORT_TEXT_VARIANCE / source length.
_BASE_VARIANCE = 0.01
_SHORT_TEXT_VARIANCE = 0.8
_DEGREES_OF_FREEDOM = 4  # For Student's t distribution.
_LENGTH_OFFSET_BYTES = 5  # Added to each length, because ratios of tiny lengths are unreliable.

# The Viterbi search, in nats: the costs of starting and of ending a run of misaligned rows.
_START_COST = 9.0
_END_COST = 4.0
_SINGLE_ROW_THRESHOLD = -5.0  # A row with a lower score is flagged regardless of its neighbours.


class _LexiconEntry(NamedTuple):
    translation: str
    score_if_present: float  # Added when the target contains the translation.
    score_if_absent: float


def _log_ratios(translation_rate: float, unrelated_rate: float) -> tuple[float, float]:
    """The log-likelihood ratios for a feature that is present, and for one that is absent."""
    return (
        math.log(translation_rate / unrelated_rate),
        math.log((1 - translation_rate) / (1 - unrelated_rate)),
    )


_NUMBER_PRESENT_SCORE, _NUMBER_ABSENT_SCORE = _log_ratios(
    _NUMBER_TRANSLATION_RATE, _NUMBER_UNRELATED_RATE
)


class PairScorer:
    """Scores how likely a target is to translate a source, using statistics of the corpus."""

    def __init__(self, corpus: Corpus) -> None:
        sources, targets = zip(*_sample_pairs(corpus), strict=True)
        target_lengths = _lengths(targets)
        self._length_ratio = float(np.median(target_lengths) / np.median(_lengths(sources)))
        self._log_length_mean = float(np.log(target_lengths).mean())
        self._log_length_std = max(float(np.log(target_lengths).std()), 0.5)
        self._lexicon = _learn_lexicon(sources, targets)

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
        """Each pair's log-likelihood ratio, in nats. A positive score suggests a translation."""
        lexical = [self._lexical_score(*pair) for pair in zip(sources, targets, strict=True)]
        return self._length_scores(_lengths(sources), _lengths(targets)) + lexical

    def _length_scores(self, source_lengths: np.ndarray, target_lengths: np.ndarray) -> np.ndarray:
        if_translation = _student_t_log_density(
            np.log(target_lengths / (source_lengths * self._length_ratio)),
            np.sqrt(_BASE_VARIANCE + _SHORT_TEXT_VARIANCE / source_lengths),
        )
        if_unrelated = _student_t_log_density(
            np.log(target_lengths) - self._log_length_mean, self._log_length_std
        )
        return if_translation - if_unrelated

    def _lexical_score(self, source: str, target: str) -> float:
        target_stems = set(_stems(target))
        total = 0.0
        feature_count = 0
        for stem in set(_stems(source)):
            if entry := self._lexicon.get(stem):
                is_present = entry.translation in target_stems
                total += entry.score_if_present if is_present else entry.score_if_absent
                feature_count += 1
        if numbers := _number_parts(source):
            present = len(numbers & _number_parts(target))
            absent = len(numbers) - present
            total += present * _NUMBER_PRESENT_SCORE + absent * _NUMBER_ABSENT_SCORE
            feature_count += len(numbers)
        # The features are correlated, so their sum would overstate the evidence.
        return total / max(feature_count, 1) ** 0.25


def flag_misaligned(scores: np.ndarray) -> np.ndarray:
    """A mask of the rows that are misaligned on the most likely path through `scores`."""
    # With two states, Viterbi needs only the margin of "misaligned" over "aligned" at each row.
    margins = array("f")
    margin = -math.inf
    for score in scores.data:
        margin = min(max(margin, -_START_COST), _END_COST) - score
        margins.append(margin)
    flags = bytearray(len(margins))
    is_misaligned = False
    for row in reversed(range(len(margins))):
        is_misaligned = margins[row] > (-_START_COST if is_misaligned else _END_COST)
        flags[row] = is_misaligned
    return np.frombuffer(flags, bool) | (scores < _SINGLE_ROW_THRESHOLD)


def _sample_pairs(corpus: Corpus) -> list[tuple[str, str]]:
    """Distinct pairs, taken at even intervals through the corpus."""
    step = math.ceil(len(corpus) / _SAMPLE_ROWS)
    pairs: dict[tuple[str, str], None] = {}
    # `Corpus.take` would bring most of the file into resident memory, so this scans it.
    for start, batch in corpus.scan():
        for row in batch.take(np.arange(-start % step, len(batch), step)).to_pylist():
            source, target = map(remove_inline_codes, (row["source"], row["references"][0]))
            pairs[source, target] = None
    return list(pairs)


def _learn_lexicon(sources: Sequence[str], targets: Sequence[str]) -> dict[str, _LexiconEntry]:
    """Maps each source stem to the target stem with the highest Dice coefficient, if reliable."""
    source_stems, source_matrix = _occurrence_matrix(sources)
    target_stems, target_matrix = _occurrence_matrix(targets)
    source_counts = np.ravel(source_matrix.sum(axis=0))
    target_counts = np.ravel(target_matrix.sum(axis=0))
    cooccurrences = (source_matrix.T @ target_matrix).tocsr()
    lexicon = {}
    for index, stem in enumerate(source_stems):
        row = slice(*cooccurrences.indptr[index : index + 2])
        candidates = cooccurrences.indices[row]
        counts = cooccurrences.data[row]
        if not len(candidates):
            continue
        dice = 2 * counts / (source_counts[index] + target_counts[candidates])
        best = dice.argmax()
        # One is subtracted because the row that is being scored may itself be in the sample.
        translation_rate = (counts[best] - 1) / (source_counts[index] + 1)
        unrelated_rate = max(target_counts[candidates[best]] / len(targets), _MIN_UNRELATED_RATE)
        if (
            dice[best] >= _MIN_DICE
            and counts[best] >= _MIN_COUNT
            and translation_rate > 2 * unrelated_rate
        ):
            scores = _log_ratios(min(translation_rate, _MAX_TRANSLATION_RATE), unrelated_rate)
            lexicon[stem] = _LexiconEntry(target_stems[candidates[best]], *scores)
    return lexicon


def _occurrence_matrix(texts: Sequence[str]) -> tuple[list[str], sparse.csr_matrix]:
    """The frequent stems, and a (texts, stems) matrix that is 1 where a text contains a stem."""
    rows = [list(dict.fromkeys(_stems(text)))[:_MAX_STEMS_PER_TEXT] for text in texts]
    counts = Counter(stem for row in rows for stem in row)
    vocabulary = [stem for stem, count in counts.items() if count >= _MIN_COUNT]
    stem_ids = {stem: stem_id for stem_id, stem in enumerate(vocabulary)}
    id_rows = [[stem_ids[stem] for stem in row if stem in stem_ids] for row in rows]
    indices = np.array([stem_id for row in id_rows for stem_id in row], np.int32)
    indptr = np.cumsum([0, *map(len, id_rows)])
    ones = np.ones(len(indices), np.int32)
    matrix = sparse.csr_matrix((ones, indices, indptr), shape=(len(texts), len(vocabulary)))
    return vocabulary, matrix


def _stems(text: str) -> list[str]:
    return _STEM.findall(text.casefold())


def _number_parts(text: str) -> set[str]:
    """Times and dates are split into parts, so that "14:45" matches the French "14 h 45"."""
    return {part for number in normalized_numbers(text) for part in number.split(".")}


def _lengths(texts: Sequence[str]) -> np.ndarray:
    """Lengths in bytes, so that a Chinese character counts for more than a Latin letter."""
    return np.array([len(text.encode()) for text in texts]) + _LENGTH_OFFSET_BYTES


def _student_t_log_density(deviation: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """The normalising constant is left out, because it cancels in a ratio."""
    degrees = _DEGREES_OF_FREEDOM
    return -np.log(scale) - (degrees + 1) / 2 * np.log1p((deviation / scale) ** 2 / degrees)
