"""Preference pairs from a ranked list (section 3.1 of the DPO-MBR paper)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from mtcore.events import Ranked, Ranking, Rankings
from mtcore.mbr import Candidate
from mtcore.run import Run
from mtcore.segments import Segment
from mtcore.text import is_copy

_SHOWN_SAMPLES = 800


@dataclass(frozen=True)
class Preferences:
    """One source's pairs, as (chosen, rejected) positions among its distinct `candidates`."""

    segment: Segment
    candidates: list[Candidate]
    pairs: list[tuple[int, int]]
    ranking: Sequence[Candidate] = ()
    ranks: Sequence[tuple[int, int]] = ()  # the same pairs, as places in the ranking

    @property
    def targets(self) -> list[tuple[int, ...]]:
        return [candidate.hypothesis.ids for candidate in self.candidates]


def pair_ranks(strategy: str, count: int, stride: int | None = None) -> list[tuple[int, int]]:
    """0-based ranks. CPS strides by a quarter of the samples unless told otherwise."""
    ranks = {
        "bw": [0, count - 1],
        "bmw": sorted({0, ceil(count / 2) - 1, count - 1}),
        "cp": range(count),
        "cps": range(0, count, stride or max(count // 4, 1)),
    }[strategy]
    return list(pairwise(ranks))


def preferences(
    segment: Segment, ranking: Sequence[Candidate], ranks: Sequence[tuple[int, int]]
) -> Preferences:
    """Ties teach nothing, and a flawed or untranslated sample is never the chosen side."""
    kept = [
        (better, worse)
        for better, worse in ranks
        if ranking[better].standing > ranking[worse].standing
        and not ranking[better].flawed
        and not is_copy(segment.source, ranking[better].hypothesis.text)
    ]
    pairs = [(ranking[better], ranking[worse]) for better, worse in kept]
    candidates = list(dict.fromkeys(candidate for pair in pairs for candidate in pair))
    positions = [
        (candidates.index(chosen), candidates.index(rejected)) for chosen, rejected in pairs
    ]
    return Preferences(segment, candidates, positions, ranking, kept)


def show_pair(run: Run, step: int, example: Preferences) -> None:
    sides = zip(
        ("chosen", "rejected"), (example.candidates[i] for i in example.pairs[0]), strict=True
    )
    run.show(
        step, [(example.segment, side.hypothesis.text, label, side.score) for label, side in sides]
    )


def show_rankings(run: Run, step: int, examples: Sequence[Preferences]) -> None:
    rankings = [
        Ranking.of(
            example.segment,
            samples=[
                Ranked(text=c.hypothesis.text, utility=c.score, flawed=c.flawed)
                for c in example.ranking
            ],
            pairs=example.ranks,
        )
        for example in examples[: max(_SHOWN_SAMPLES // len(examples[0].ranking), 1)]
    ]
    run.reporter.emit(Rankings(step=step, rankings=rankings))


def usable(run: Run, examples: Sequence[Preferences], wanted: int) -> list[Preferences]:
    """The sources that gave a pair; says how many pairs were lost."""
    kept = [example for example in examples if example.pairs]
    pairs = sum(len(example.pairs) for example in kept)
    run.reporter.info(
        f"{pairs:,} pairs from {len(kept):,} of {len(examples):,} sources; "
        f"{max(wanted * len(examples) - pairs, 0):,} more were identical or tied, "
        "or had no sound translation to prefer."
    )
    return kept
