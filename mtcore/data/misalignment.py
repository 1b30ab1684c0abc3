"""Finds rows whose target is probably the translation of some other source.

Each row gets a log-likelihood ratio of "translation" against "unrelated sentence", from its
lengths (after Gale and Church, 1993), its numbers and a lexicon learnt from the corpus itself.
Alignment tends to slip for a stretch, so a two-state Viterbi pass then weighs rows together.
"""

import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from scipy import sparse

from mtcore.data.corpus import Corpus

_SAMPLE_ROWS = 20_000
_SAMPLE_TOKENS = 60  # of a row: learning is quadratic in this
_MIN_COUNT = 4
_MIN_DICE = 0.25
# The first letters of a word stand in for its stem. Scripts without spaces go by character.
_TOKEN = regex.compile(
    r"(?|([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"
    r"|([\p{L}\p{M}--\p{Han}--\p{Hiragana}--\p{Katakana}]{1,5})"
    r"[\p{L}\p{M}--\p{Han}--\p{Hiragana}--\p{Katakana}]*+)",
    regex.V1,
)
_NUMBER = re.compile(r"\d+(?:[.,\u00a0\u202f ]\d{3}\b)*")
# How often a source's number recurs in its translation, and in an unrelated sentence. This and
# the spread of lengths are fixed, not learnt, so that a wholly misaligned corpus still shows.
_NUMBER_RATES = 0.8, 0.05
_LENGTH_VARIANCE = 0.01, 0.8  # of the log length ratio: a constant, and a term over the length
_TAIL = 4  # degrees of freedom of Student's t
_LENGTH_OFFSET = 5  # bytes; ratios of tiny lengths say little
# In nats: the prices of starting and of ending a misaligned stretch.
_START, _END = 9.0, 4.0
_ALONE = -5.0  # the evidence below which a row is flagged whatever its neighbours


class _Entry(NamedTuple):
    translation: str
    present: float  # the evidence if the target holds it
    absent: float


def _weights(related: float, unrelated: float) -> tuple[float, float]:
    return math.log(related / unrelated), math.log((1 - related) / (1 - unrelated))


class AlignmentModel:
    def __init__(self, corpus: Corpus) -> None:
        sources, targets = zip(*_sample(corpus), strict=True)
        source_lengths, target_lengths = _lengths(sources), _lengths(targets)
        self._ratio = float(np.median(target_lengths) / np.median(source_lengths))
        self._mean = float(np.log(target_lengths).mean())
        self._spread = max(float(np.log(target_lengths).std()), 0.5)
        self._lexicon = _learn_lexicon(sources, targets)

    def evidence(self, sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
        """For each pair, in nats: above 0 it looks like a translation."""
        words = [self._word_evidence(*pair) for pair in zip(sources, targets, strict=True)]
        return self._length_evidence(_lengths(sources), _lengths(targets)) + words

    def _length_evidence(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        constant, per_length = _LENGTH_VARIANCE
        spread = np.sqrt(constant + per_length / sources)
        related = _log_density(np.log(targets / (sources * self._ratio)), spread)
        return related - _log_density(np.log(targets) - self._mean, self._spread)

    def _word_evidence(self, source: str, target: str) -> float:
        target_tokens = set(_tokens(target))
        total, count = 0.0, 0
        for token in set(_tokens(source)):
            if entry := self._lexicon.get(token):
                total += entry.present if entry.translation in target_tokens else entry.absent
                count += 1
        if numbers := _numbers(source):
            present, absent = _weights(*_NUMBER_RATES)
            shared = len(numbers & _numbers(target))
            total += shared * present + (len(numbers) - shared) * absent
            count += len(numbers)
        # Words are far from independent witnesses, so many count for less than their sum.
        return total / max(count, 1) ** 0.25


def misaligned(evidence: np.ndarray) -> np.ndarray:
    """A mask of the rows that the likeliest path through `evidence` takes as misaligned."""
    # With two states it is enough to carry the lead of the misaligned one over the other.
    leads = array("f")
    lead = -math.inf
    for value in evidence.data:
        lead = min(max(lead, -_START), _END) - value
        leads.append(lead)
    flags = bytearray(len(leads))
    flag = False
    for row in reversed(range(len(leads))):
        flags[row] = flag = leads[row] > (-_START if flag else _END)
    return np.frombuffer(flags, bool) | (evidence < _ALONE)


def _sample(corpus: Corpus) -> list[tuple[str, str]]:
    """Distinct pairs from all through the corpus. A scan, as `take` would map in most of it."""
    step = math.ceil(len(corpus) / _SAMPLE_ROWS)
    pairs: dict[tuple[str, str], None] = {}
    for start, batch in corpus.scan():
        for row in batch.take(np.arange(-start % step, len(batch), step)).to_pylist():
            pairs[row["source"], row["references"][0]] = None
    return list(pairs)


def _learn_lexicon(sources: Sequence[str], targets: Sequence[str]) -> dict[str, _Entry]:
    """For each source word, the target word that keeps it the closest company, if any does."""
    source_words, in_source = _occurrences(sources)
    target_words, in_target = _occurrences(targets)
    source_counts, target_counts = (np.ravel(m.sum(axis=0)) for m in (in_source, in_target))
    together = (in_source.T @ in_target).tocsr()
    lexicon = {}
    for index, word in enumerate(source_words):
        span = slice(*together.indptr[index : index + 2])
        partners, counts = together.indices[span], together.data[span]
        if not len(partners):
            continue
        dice = 2 * counts / (source_counts[index] + target_counts[partners])
        best = dice.argmax()
        # One row less, as the row being judged may itself have been counted.
        related = (counts[best] - 1) / (source_counts[index] + 1)
        # Neighbouring sentences share a topic, and so more words than chance would give.
        unrelated = max(target_counts[partners[best]] / len(targets), 0.03)
        if dice[best] >= _MIN_DICE and counts[best] >= _MIN_COUNT and related > 2 * unrelated:
            weights = _weights(min(related, 0.9), unrelated)
            lexicon[word] = _Entry(target_words[partners[best]], *weights)
    return lexicon


def _occurrences(texts: Sequence[str]) -> tuple[list[str], sparse.csr_matrix]:
    """The common words, and a matrix (texts, words) of which text holds which."""
    rows = [list(dict.fromkeys(_tokens(text)))[:_SAMPLE_TOKENS] for text in texts]
    counts = Counter(token for row in rows for token in row)
    words = [word for word, count in counts.items() if count >= _MIN_COUNT]
    numbers = {word: number for number, word in enumerate(words)}
    columns = [[numbers[token] for token in row if token in numbers] for row in rows]
    indices = np.array([number for row in columns for number in row], np.int32)
    data = np.ones(len(indices), np.int32), indices, np.cumsum([0, *map(len, columns)])
    return words, sparse.csr_matrix(data, shape=(len(texts), len(words)))


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold())


def _numbers(text: str) -> set[str]:
    """Numbers without their thousands separators, in ASCII digits whatever the script."""
    return {
        "".join(str(unicodedata.decimal(digit, "")) for digit in number)
        for number in _NUMBER.findall(text)
    }


def _lengths(texts: Sequence[str]) -> np.ndarray:
    """In bytes, which keep a Chinese character worth more than a Latin letter beside it."""
    return np.array([len(text.encode()) for text in texts]) + _LENGTH_OFFSET


def _log_density(deviation: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    """Student's t, less its constant."""
    return -np.log(spread) - (_TAIL + 1) / 2 * np.log1p((deviation / spread) ** 2 / _TAIL)
