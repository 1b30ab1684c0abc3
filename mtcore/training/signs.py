"""Signs of a broken model that show without any metric or reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import log

from mtcore.data.language_id import wrong_language
from mtcore.segments import Hypothesis, Segment
from mtcore.text import is_copy, repeats

_LENGTH_DRIFT = log(1.2)
_RISE = 0.1  # in the share of translations that have a fault
_FEWEST = 3  # translations; fewer could be chance


@dataclass(frozen=True)
class Signs:
    length_ratio: float  # in characters, to the references or else to the base model's output
    repeating: float
    copied: float
    wrong_language: float

    def faults(self, base: "Signs", count: int) -> list[str]:
        """Where these are clearly worse than the base model's, over `count` translations."""
        found = []
        drift = abs(log(max(self.length_ratio, 1e-3))) - abs(log(max(base.length_ratio, 1e-3)))
        if drift > _LENGTH_DRIFT * max(1, (20 / count) ** 0.5):
            side = "long" if self.length_ratio > 1 else "short"
            found.append(
                f"translations have grown too {side} "
                f"(length ratio {self.length_ratio:.2f}, from {base.length_ratio:.2f})"
            )
        for now, before, fault in (
            (self.repeating, base.repeating, "repeat themselves"),
            (self.copied, base.copied, "copy the source"),
            (self.wrong_language, base.wrong_language, "are in the wrong language"),
        ):
            if now - before >= max(_RISE, _FEWEST / count):
                found.append(f"{now:.0%} of translations {fault} (from {before:.0%})")
        return found


def read_signs(
    segments: Sequence[Segment], hypotheses: Sequence[Hypothesis], expected_length: int
) -> Signs:
    pairs = list(zip(segments, hypotheses, strict=True))
    looping = sum(
        not hypothesis.finished or repeats(hypothesis.text) > repeats(segment.source) + 1
        for segment, hypothesis in pairs
    )
    copied = sum(
        is_copy(segment.source, hypothesis.text)
        and not is_copy(segment.source, segment.reference or "")
        for segment, hypothesis in pairs
    )
    foreign = sum(
        sum(wrong_language([hypothesis.text for _, hypothesis in group], target))
        for target, group in groupby(pairs, key=lambda pair: pair[0].direction.target)
    )
    length = sum(len(hypothesis.text) for hypothesis in hypotheses)
    count = len(pairs)
    return Signs(length / max(expected_length, 1), looping / count, copied / count, foreign / count)
