"""What an annotator learns from and is tested on: rated translations, and planted errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random

import numpy as np

from mtcore.annotator.synthetic_errors import KINDS, plant, with_new_numbers
from mtcore.core.languages import Direction
from mtcore.core.segments import MQM_PENALTY, Annotation, Segment, Span
from mtcore.core.text import split
from mtcore.data.corpus import Corpus
from mtcore.data.leakage import find_sources, source_keys
from mtcore.data.ratings import MOST_PENALTY, flatten
from mtcore.metrics.neural import Row, as_plain_text

# Telling numbers apart takes the most practice, and needs the unspoiled ones beside it.
_SHARES = dict.fromkeys(KINDS, 1.0) | {"number": 4.0, "sound_number": 2.5, "sound": 1.0}


@dataclass(frozen=True)
class Example:
    segment: Segment  # with a reference only if the annotator may read it
    text: str
    annotation: Annotation
    penalty: float
    kind: str = "rated"  # or `sound`, or a kind of planted error

    @property
    def score(self) -> float:
        """On xCOMET's scale, from 0 to 1."""
        return 1 - min(self.penalty, MOST_PENALTY) / MOST_PENALTY

    @property
    def novel_words(self) -> Annotation | None:
        """The words that its reference lacks, if it has one."""
        if not self.segment.reference:
            return None
        known = {unit.value for unit in split(self.segment.reference)}
        novel = (unit for unit in split(self.text) if unit.value not in known)
        return Annotation(tuple(Span(unit.start, unit.end, "minor") for unit in novel))

    def row(self, with_reference: bool) -> Row:
        reference = self.segment.reference if with_reference else None
        source, text = as_plain_text(self.segment.source), as_plain_text(self.text)
        return Row(source, text, reference and as_plain_text(reference))


@dataclass(frozen=True)
class Examples:
    rated: list[Example]
    sound: list[Example]  # translations with no error, to plant errors in

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(self.rated + other.rated, self.sound + other.sound)

    @property
    def sources(self) -> list[str]:
        return [example.segment.source for example in (*self.rated, *self.sound)]

    def split(self, most_sources: int, seed: int) -> tuple["Examples", "Examples"]:
        """Those to train on, and those of a tenth of the sources, held out."""
        distinct = sorted(set(source_keys(self.sources)))
        held = set(Random(seed).sample(distinct, min(len(distinct) // 10, most_sources)))

        def side(examples: list[Example], is_held: bool) -> list[Example]:
            keys = source_keys([example.segment.source for example in examples])
            return [one for one, k in zip(examples, keys, strict=True) if (k in held) == is_held]

        return (
            Examples(side(self.rated, False), side(self.sound, False)),
            Examples(side(self.rated, True), side(self.sound, True)),
        )


def read_examples(
    corpus: Corpus, direction: Direction, most: int | None, seed: int, without: Sequence[str] = ()
) -> Examples:
    """A random `most` of the corpus's rows, in order, none of whose sources is in `without`."""
    rows = np.setdiff1d(np.arange(len(corpus)), find_sources(corpus, without))
    if most and len(rows) > most:
        rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
    segments = [replace(segment, direction=direction) for segment in corpus.take(rows)]
    if not corpus.is_rated:
        return Examples(
            [], [clean_example(one, one.references[0]) for one in dict.fromkeys(segments)]
        )
    rated, sound, faulted = [], {}, set()
    for segment, rating in zip(segments, corpus.ratings(rows), strict=True):
        marks, text = rating.marks(segment), rating.translation
        if rating.is_post_edit:  # read as a reference, the edit would give the answer away
            edit = segment.references[0]
            segment = replace(segment, references=())
            sound[segment.source, edit] = clean_example(segment, edit)
        elif marks:
            faulted.add((segment.source, text))
        elif text.strip():
            sound[segment.source, text] = clean_example(segment, text)
        penalty = sum(mark.penalty for mark in marks)
        rated.append(Example(segment, text, flatten(marks, len(text)), penalty))
    return Examples(rated, [one for key, one in sound.items() if key not in faulted])


def clean_example(segment: Segment, text: str) -> Example:
    others = tuple(reference for reference in segment.references if reference != text)
    return Example(replace(segment, references=others), text, Annotation(), 0, "sound")


def spoiled(
    kind: str, example: Example, sound: Sequence[Example], random: Random
) -> Example | None:
    found = plant(kind, example.segment, example.text, random.choice(sound).text, random)
    if found is None:
        return None
    penalty = MQM_PENALTY[found.span.severity]
    return Example(example.segment, found.text, Annotation((found.span,)), penalty, kind)


def probe_examples(sound: Sequence[Example], each: int, seed: int) -> list[Example]:
    """Up to `each` errors of every kind, and as many unspoiled translations."""
    random = Random(seed)
    order, found = random.sample(sound, len(sound)), []
    for kind in KINDS:
        count = 0
        for example in order[: 50 * each]:
            if count < each and (one := spoiled(kind, example, sound, random)):
                found.append(one)
                count += 1
    return found + order[:each]


def training_batch(
    examples: Examples, size: int, rated: int, step: int, seed: int
) -> list[Example]:
    """It depends on the step alone, so a checkpoint needs no place in the data."""
    count, batch = len(examples.rated), []
    for position in range((step - 1) * rated, step * rated):
        batch.append(examples.rated[_order(count, seed, position // count)[position % count]])
    random = Random(f"{seed} {step}")
    while len(batch) < size:
        [kind] = random.choices(list(_SHARES), list(_SHARES.values()))
        for _ in range(20):  # a kind suits only some sentences
            if one := _fresh(kind, examples.sound, random):
                batch.append(one)
                break
    return batch


def _fresh(kind: str, sound: Sequence[Example], random: Random) -> Example | None:
    # A long text costs more and teaches no more.
    example = min(random.choice(sound), random.choice(sound), key=lambda one: len(one.text) // 200)
    if kind.endswith("number"):
        for _ in range(3):  # rather a sentence that has a number of its own
            example = example if any(map(str.isdecimal, example.text)) else random.choice(sound)
        source, text = with_new_numbers(example.segment.source, example.text, random)
        example = replace(
            example, segment=Segment(source, (), example.segment.direction), text=text
        )
    return spoiled(kind, example, sound, random) if kind in KINDS else example


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
