"""Tag projection: puts a source's tags on the words of its translation, by word alignment.

Each pair of tags gets one run of words inside its parent's run, and the runs of siblings do not
overlap. So the result is well nested, however poor the alignment is.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtcore.processing.template import Element

_THRESHOLD = 0.4  # a word joins a run if more than this share of its alignment is inside the tags


@dataclass
class Word:
    """A word or a punctuation mark of a translation."""

    text: str
    space_after: str


class Projection:
    def __init__(
        self,
        source: str,
        source_spans: Sequence[tuple[int, int]],
        words: Sequence[Word],
        alignment: np.ndarray,
    ) -> None:
        """`alignment` is (words, source words), and each of its rows adds up to 1."""
        self._source, self._words, self._alignment = source, words, alignment
        self._starts = [start for start, _ in source_spans]
        self._ends = [end for _, end in source_spans]

    def render(self, elements: list[Element]) -> str:
        return self._render(elements, (0, len(self._starts)), 0, len(self._words))

    def _render(
        self, elements: list[Element], source_range: tuple[int, int], start: int, end: int
    ) -> str:
        """The words from `start` to `end`, with the elements on them."""
        runs = self._place_pairs(elements, start, end)
        lone = [element for element in elements if id(element) not in runs]
        gaps = self._place_lone(lone, source_range, list(runs.values()), start, end)
        pair_at = {runs[id(element)][0]: element for element in elements if id(element) in runs}
        text = ""
        position = start
        while True:
            space = self._words[position - 1].space_after if start < position < end else ""
            here = [element for element, gap in zip(lone, gaps, strict=True) if gap == position]
            text += self._fill_gap(space, here, is_edge=position in (start, end))
            if position == end:
                return text
            if element := pair_at.get(position):
                _, run_end = runs[id(element)]
                inside = self._render(element.children, self._covered(element), position, run_end)
                text += f"{element.opening}{inside}{element.closing}"
                position = run_end
            else:
                text += self._words[position].text
                position += 1

    def _covered(self, element: Element) -> tuple[int, int]:
        """The range of the source words that an element touches."""
        first = bisect_right(self._ends, element.start)
        if element.start == element.end:
            return first, first
        return first, max(bisect_left(self._starts, element.end), first)

    def _place_pairs(
        self, elements: list[Element], start: int, end: int
    ) -> dict[int, tuple[int, int]]:
        """The run of words of each pair, by its `id`. A pair that finds no free word has none."""
        gains = {}
        for element in elements:
            first, last = self._covered(element)
            if first < last:
                gains[id(element)] = self._alignment[start:end, first:last].sum(1) - _THRESHOLD
        is_free = np.ones(end - start, bool)
        runs = {}
        # The pairs with the clearest alignment choose first.
        for key in sorted(gains, key=lambda key: -gains[key].max(initial=-1)):
            if is_free.any():
                first, last = _best_run(np.where(is_free, gains[key], -np.inf))
                is_free[first:last] = False
                runs[key] = start + first, start + last
        return runs

    def _place_lone(
        self,
        elements: list[Element],
        source_range: tuple[int, int],
        runs: list[tuple[int, int]],
        start: int,
        end: int,
    ) -> list[int]:
        """The gap of each element. They keep their order, because two of them may form a pair."""
        is_allowed = np.ones(end - start + 1, bool)
        for first, last in runs:
            is_allowed[first + 1 - start : last - start] = False
        gaps = []
        for element in elements:
            next_word, _ = self._covered(element)
            if next_word <= source_range[0]:
                gaps.append(start)
            elif next_word >= source_range[1]:
                gaps.append(end)
            else:
                scores = gap_scores(self._alignment[start:end], next_word - 1, next_word)
                gaps.append(start + int(np.where(is_allowed, scores, -np.inf).argmax()))
        return sorted(gaps)

    def _fill_gap(self, space: str, elements: list[Element], is_edge: bool) -> str:
        """The lone tags in a gap, on the same side of its space as in the source."""
        if not elements:
            return space
        tags = "".join(map(_without_words, elements))
        first, last = elements[0], elements[-1]
        has_space_before = self._source[: first.start].endswith(" ")
        if any(element.is_space for element in elements) and not has_space_before:
            return tags if self._source[last.end + 1 :][:1] != " " else tags + space
        return space + tags if has_space_before and not is_edge else tags + space


def gap_scores(alignment: np.ndarray, previous_word: int, next_word: int) -> np.ndarray:
    """How well each gap of the translation matches the gap between two words of the source."""
    scores = np.zeros(len(alignment) + 1)
    if previous_word >= 0:
        scores[1:] += alignment[:, previous_word]
    if next_word < alignment.shape[1]:
        scores[:-1] += alignment[:, next_word]
    # Also prefer the gap that has the source's earlier words before it, and its later ones after.
    balance = alignment[:, : previous_word + 1].sum(1) - alignment[:, next_word:].sum(1)
    return scores + 0.5 * np.append(0, balance.cumsum())


def _best_run(gains: np.ndarray) -> tuple[int, int]:
    """The non-empty run with the largest sum, by Kadane's algorithm."""
    best, best_run = -np.inf, (0, 1)
    total, first = 0.0, 0
    for index, gain in enumerate(gains.tolist()):
        if total <= 0:
            total, first = 0.0, index
        total += gain
        if total > best:
            best, best_run = total, (first, index + 1)
    return best_run


def _without_words(element: Element) -> str:
    inside = "".join(map(_without_words, element.children))
    return f"{element.opening}{inside}{element.closing or ''}"
