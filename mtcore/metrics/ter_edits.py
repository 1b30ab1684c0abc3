"""Counts TER's edits exactly as sacreBLEU does, in time that is about linear in the length.

sacreBLEU fills a new edit-distance table for each of up to 1,000 candidate shifts. Here a candidate
needs only the rows of the words that it moves. They are joined to a table that is filled from the
end of the text.
"""

from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil, floor
from operator import add
from typing import NamedTuple

from sacrebleu.metrics import lib_ter

_UNREACHABLE = 10**9


class _Shift(NamedTuple):
    start: int
    length: int
    target: int


class _Row(NamedTuple):
    """The edit distances in the columns of `band`. Column j is after j words of the reference."""

    band: range
    distances: list[int]

    def at(self, column: int) -> int:
        return self.distances[column - self.band.start] if column in self.band else _UNREACHABLE

    def window(self, start: int, stop: int) -> list[int]:
        inside = self.distances[max(start - self.band.start, 0) : max(stop - self.band.start, 0)]
        padded = [_UNREACHABLE] * (min(self.band.start, stop) - start) + inside
        return padded + [_UNREACHABLE] * (stop - start - len(padded))


def count_edits(words: list[str], reference: list[str]) -> int:
    """The number of shifts, insertions, deletions and substitutions. Neither list may be empty."""
    bands = _bands(len(words), len(reference))
    width = len(reference) + 1
    mirrored_bands = [range(width - band.stop, width - band.start) for band in reversed(bands)]
    shift_count = 0
    candidates_left = lib_ter._MAX_SHIFT_CANDIDATES
    while True:
        forward = _fill_table(words, reference, bands)
        distance = forward[-1].distances[-1]
        trace = _trace(forward, words, reference)
        candidates = list(islice(_candidate_shifts(words, reference, trace), candidates_left))
        candidates_left -= len(candidates)
        # sacreBLEU discards the round in which it reaches its limit of candidates.
        if not (candidates and candidates_left):
            return shift_count + distance
        backward = _fill_table(words[::-1], reference[::-1], mirrored_bands)[::-1]
        distances = {
            shift: _distance_after(shift, words, reference, forward, backward)
            for shift in set(candidates)
        }
        best = min(
            distances,
            key=lambda shift: (distances[shift], -shift.length, shift.start, shift.target),
        )
        if distances[best] >= distance:
            return shift_count + distance
        words = lib_ter._perform_shift(words, *best)
        shift_count += 1


def _bands(word_count: int, reference_length: int) -> list[range]:
    """For each row of the table, the columns near the diagonal that sacreBLEU's beam keeps."""
    ratio = reference_length / word_count
    beam = lib_ter._BEAM_WIDTH
    beam = ceil(ratio / 2 + beam) if beam < ratio / 2 else beam
    width = reference_length + 1
    diagonal = (floor(row * ratio) for row in range(1, word_count + 1))
    *bands, last = (range(max(0, column - beam), min(width, column + beam)) for column in diagonal)
    return [range(width), *bands, range(last.start, width)]


def _fill_table(words: list[str], reference: list[str], bands: Sequence[range]) -> list[_Row]:
    rows = [_Row(bands[0], list(bands[0]))]
    for word, band in zip(words, bands[1:], strict=True):
        rows.append(_next_row(rows[-1], word, reference, band))
    return rows


def _next_row(previous: _Row, word: str, reference: list[str], band: range) -> _Row:
    above = previous.window(band.start - 1, band.stop)
    reference_words = reference[max(band.start - 1, 0) : band.stop - 1]
    if not band.start:
        reference_words.insert(0, "")
    distances = []
    distance = _UNREACHABLE
    # This is the inner loop, and comparisons are three times as fast as calls of `min`.
    for diagonal, upper, reference_word in zip(above, above[1:], reference_words, strict=False):
        distance = (distance if distance < upper else upper) + 1
        if diagonal < distance:
            distance = diagonal + (word != reference_word)
        distances.append(distance)
    return _Row(band, distances)


def _trace(rows: list[_Row], words: list[str], reference: list[str]) -> str:
    """The edits that turn the reference into the words. Ties are broken as in sacreBLEU."""
    edits = []
    row, column = len(words), len(reference)
    while row or column:
        distance = rows[row].at(column)
        differs = bool(row and column) and words[row - 1] != reference[column - 1]
        if row and rows[row - 1].at(column - 1) + differs == distance:
            edits.append(lib_ter._OP_SUB if differs else lib_ter._OP_NOP)
            row, column = row - 1, column - 1
        elif row and rows[row - 1].at(column) + 1 == distance:
            edits.append(lib_ter._OP_INS)
            row -= 1
        else:
            edits.append(lib_ter._OP_DEL)
            column -= 1
    return "".join(reversed(edits))


def _candidate_shifts(words: list[str], reference: list[str], trace: str) -> Iterator[_Shift]:
    """Tercom's rule: a phrase with an error may move to where the reference has it unmatched."""
    alignment, reference_errors, errors = lib_ter.trace_to_alignment(trace)
    alignment[-1] = -1
    for start, reference_start, length in _shared_phrases(words, reference):
        if (
            any(errors[start : start + length])
            and any(reference_errors[reference_start : reference_start + length])
            and not start <= alignment[reference_start] < start + length
        ):
            columns = range(reference_start - 1, reference_start + length)
            for target in dict.fromkeys(alignment[column] + 1 for column in columns):
                yield _Shift(start, length, target)


def _shared_phrases(words: list[str], reference: list[str]) -> Iterator[tuple[int, int, int]]:
    """The start in each text, and the length, of each phrase that is near enough to be moved."""
    positions = defaultdict(list)
    for position, word in enumerate(reference):
        positions[word].append(position)
    reach, max_length = lib_ter._MAX_SHIFT_DIST, lib_ter._MAX_SHIFT_SIZE
    for start, word in enumerate(words):
        starts = positions[word]
        for other in starts[bisect_left(starts, start - reach) : bisect(starts, start + reach)]:
            for offset in range(min(max_length, len(words) - start, len(reference) - other)):
                if words[start + offset] != reference[other + offset]:
                    break
                yield start, other, offset + 1


def _distance_after(
    shift: _Shift, words: list[str], reference: list[str], forward: list[_Row], backward: list[_Row]
) -> int:
    shifted = lib_ter._perform_shift(words, *shift)
    first = min(shift.start, shift.target)
    last = min(max(shift.start, shift.target) + shift.length, len(words))
    row = forward[first]
    for index in range(first, last):
        row = _next_row(row, shifted[index], reference, forward[index + 1].band)
    distance: int = min(map(add, row.distances, reversed(backward[last].distances)))
    return distance
