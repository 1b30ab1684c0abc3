"""Builds preference pairs from a ranked list of translations: section 3.1 of the DPO-MBR paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from mtcore.core.segments import Segment
from mtcore.core.text import is_copy
from mtcore.reporting.reporter import Reporter
from mtcore.run.mbr import Candidate

Pair = tuple[int, int]  # the index of the chosen translation, and of the rejected one


@dataclass(frozen=True)
class PreferenceExample:
    """The preference pairs of one source."""

    segment: Segment
    candidates: list[Candidate]  # each translation that is in a pair, once
    pairs: list[Pair]  # indices into `candidates`
    ranking: Sequence[Candidate] = ()  # all the source's translations, best first
    rank_pairs: Sequence[Pair] = ()  # the same pairs, as indices into `ranking`

    @property
    def targets(self) -> list[tuple[int, ...]]:
        return [candidate.hypothesis.ids for candidate in self.candidates]


def pair_ranks(strategy: str, count: int, stride: int | None = None) -> list[Pair]:
    """The pairs that a strategy takes from `count` ranked translations. Rank 0 is the best."""
    ranks = {
        "bw": [0, count - 1],
        "bmw": sorted({0, ceil(count / 2) - 1, count - 1}),
        "cp": range(count),
        "cps": range(0, count, stride or max(count // 4, 1)),
    }[strategy]
    return list(pairwise(ranks))


def build_pairs(
    segment: Segment, ranking: Sequence[Candidate], rank_pairs: Sequence[Pair]
) -> PreferenceExample:
    """Ties are left out. So is a pair whose chosen side is degenerate or a copy of the source."""
    kept = [
        (better, worse)
        for better, worse in rank_pairs
        if ranking[better].sort_key > ranking[worse].sort_key
        and not ranking[better].is_degenerate
        and not is_copy(segment.source, ranking[better].hypothesis.text)
    ]
    candidates = list(dict.fromkeys(ranking[rank] for pair in kept for rank in pair))
    pairs = [
        (candidates.index(ranking[better]), candidates.index(ranking[worse]))
        for better, worse in kept
    ]
    return PreferenceExample(segment, candidates, pairs, ranking, kept)


def drop_sources_without_pairs(
    examples: Sequence[PreferenceExample], pairs_per_source: int, reporter: Reporter
) -> list[PreferenceExample]:
    """Also reports how many of the expected pairs were left out."""
    kept = [example for example in examples if example.pairs]
    pair_count = sum(len(example.pairs) for example in kept)
    reporter.info(
        f"{pair_count:,} pairs from {len(kept):,} of {len(examples):,} sources; "
        f"{max(pairs_per_source * len(examples) - pair_count, 0):,} more were identical or tied, "
        "or had no usable translation to prefer."
    )
    return kept


def one_example_per_pair(
    examples: Sequence[PreferenceExample], rng: np.random.Generator
) -> list[PreferenceExample]:
    """Each pair as a separate example, in random order."""
    single = [
        PreferenceExample(example.segment, [example.candidates[i] for i in pair], [(0, 1)])
        for example in examples
        for pair in example.pairs
    ]
    return [single[index] for index in rng.permutation(len(single))]
