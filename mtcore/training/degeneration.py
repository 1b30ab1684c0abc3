"""Measures degeneration: wrong length, repetition, copying and wrong language.

None of these needs a metric or a reference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import log

from mtcore.core.segments import Segment, Translation
from mtcore.core.text import count_repeated_ngrams, is_copy
from mtcore.data.language_id import wrong_language

_MAX_LENGTH_DRIFT = log(1.2)
_MAX_RISE = 0.1  # in the share of translations that have one kind of problem
_MIN_AFFECTED = 3  # translations; a rise of fewer could be chance


@dataclass(frozen=True)
class DegenerationStats:
    length_ratio: float  # in characters, relative to the references or the base model's output
    repeating: float
    copied: float
    wrong_language: float

    def regressions(self, base: "DegenerationStats", count: int) -> list[str]:
        """A phrase for each value that is clearly worse than the base model's.

        `count` is the number of translations measured.
        """
        regressions = []
        drift = abs(log(max(self.length_ratio, 1e-3))) - abs(log(max(base.length_ratio, 1e-3)))
        if drift > _MAX_LENGTH_DRIFT * max(1, (20 / count) ** 0.5):
            side = "long" if self.length_ratio > 1 else "short"
            regressions.append(
                f"translations have grown too {side} "
                f"(length ratio {self.length_ratio:.2f}, from {base.length_ratio:.2f})"
            )
        for now, before, problem in (
            (self.repeating, base.repeating, "repeat themselves"),
            (self.copied, base.copied, "copy the source"),
            (self.wrong_language, base.wrong_language, "are in the wrong language"),
        ):
            if now - before >= max(_MAX_RISE, _MIN_AFFECTED / count):
                regressions.append(f"{now:.0%} of translations {problem} (from {before:.0%})")
        return regressions


def measure_degeneration(
    segments: Sequence[Segment], translations: Sequence[Translation], expected_length: int
) -> DegenerationStats:
    pairs = list(zip(segments, translations, strict=True))
    repeating = sum(
        not translation.finished
        or count_repeated_ngrams(translation.text) > count_repeated_ngrams(segment.source) + 1
        for segment, translation in pairs
    )
    copied = sum(
        is_copy(segment.source, translation.text)
        and not is_copy(segment.source, segment.reference or "")
        for segment, translation in pairs
    )
    in_wrong_language = sum(
        sum(wrong_language([translation.text for _, translation in group], target))
        for target, group in groupby(pairs, key=lambda pair: pair[0].direction.target)
    )
    length = sum(len(translation.text) for translation in translations)
    count = len(pairs)
    return DegenerationStats(
        length / max(expected_length, 1),
        repeating / count,
        copied / count,
        in_wrong_language / count,
    )
