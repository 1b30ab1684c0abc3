"""The data of an annotator: rated translations, and clean ones to add synthetic errors to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from mtcore.core.languages import Direction
from mtcore.core.segments import Annotation, Segment, Span
from mtcore.core.text import tokenize
from mtcore.data.corpus import Corpus
from mtcore.data.leakage import find_sources, source_hashes, source_keys
from mtcore.data.ratings import MAX_PENALTY, marks_to_annotation
from mtcore.data.source_record import EMPTY_RECORD, SourceRecord
from mtcore.data.training_rows import sample_evenly
from mtcore.metrics.neural import MetricInput

# The categories of example, besides the types of synthetic error. Run summaries store the last two.
RATED = "rated"
CLEAN = "sound"
CLEAN_NUMBER = "sound_number"  # a correct number in a clean translation


@dataclass(frozen=True)
class Example:
    """A translation and its gold errors."""

    segment: Segment  # it has a reference only if the annotator is allowed to read it
    text: str
    annotation: Annotation
    penalty: float  # in MQM points
    category: str = RATED  # or CLEAN, or a type of synthetic error

    @property
    def score(self) -> float:
        """The MQM score on xCOMET's scale, from 0 to 1."""
        return 1 - min(self.penalty, MAX_PENALTY) / MAX_PENALTY

    @property
    def words_not_in_reference(self) -> Annotation | None:
        """A span for each word that the reference does not have; None if there is no reference."""
        if not self.segment.reference:
            return None
        reference_values = {token.value for token in tokenize(self.segment.reference)}
        tokens = (token for token in tokenize(self.text) if token.value not in reference_values)
        return Annotation(tuple(Span(token.start, token.end, "minor") for token in tokens))

    def to_input(self, with_reference: bool) -> MetricInput:
        return MetricInput.from_segment(self.segment, self.text, with_reference)


@dataclass(frozen=True)
class ExampleSet:
    rated: list[Example]
    clean: list[Example]  # translations without errors

    def __add__(self, other: ExampleSet) -> ExampleSet:
        return ExampleSet(self.rated + other.rated, self.clean + other.clean)

    @property
    def is_empty(self) -> bool:
        return not (self.rated or self.clean)

    @property
    def sources(self) -> list[str]:
        return [example.segment.source for example in (*self.rated, *self.clean)]

    def weighted(self, weight: float, rng: np.random.Generator) -> ExampleSet:
        """Each example `weight` times. A fraction takes a random share of them."""

        def repeat(examples: list[Example]) -> list[Example]:
            indices = sample_evenly(len(examples), math.ceil(weight * len(examples)), rng)
            return [examples[index] for index in indices]

        return ExampleSet(repeat(self.rated), repeat(self.clean))

    def choose_held_out(
        self, max_sources: int, seed: int, ancestors: SourceRecord = EMPTY_RECORD
    ) -> set[str]:
        """The keys of a tenth of the sources. The `ancestors` were trained on none of them."""
        source_of_key = dict(zip(source_keys(self.sources), self.sources, strict=True))
        distinct_keys = sorted(source_of_key)
        count = min(len(distinct_keys) // 10, max_sources)
        keys = Random(seed).sample(distinct_keys, count)
        if ancestors.was_trained_on([source_of_key[key] for key in keys]).any():
            hashes = source_hashes([source_of_key[key] for key in distinct_keys])
            keys = [distinct_keys[row] for row in ancestors.choose_held_out(hashes, count, seed)]
        return set(keys)

    def hold_out(self, held_out_keys: set[str]) -> tuple[ExampleSet, ExampleSet]:
        """Split into training examples, and the examples whose source has one of these keys."""

        def partition(examples: list[Example]) -> tuple[list[Example], list[Example]]:
            train: list[Example] = []
            held_out: list[Example] = []
            keys = source_keys([example.segment.source for example in examples])
            for example, key in zip(examples, keys, strict=True):
                (held_out if key in held_out_keys else train).append(example)
            return train, held_out

        train_rated, held_out_rated = partition(self.rated)
        train_clean, held_out_clean = partition(self.clean)
        return ExampleSet(train_rated, train_clean), ExampleSet(held_out_rated, held_out_clean)


def read_examples(
    corpus: Corpus,
    direction: Direction,
    max_rows: int | None,
    seed: int,
    excluded_sources: Sequence[str] = (),
) -> ExampleSet:
    """Read a random sample of at most `max_rows` rows, in the order of the corpus."""
    rows = np.setdiff1d(np.arange(len(corpus)), find_sources(corpus, excluded_sources))
    if max_rows and len(rows) > max_rows:
        rows = np.sort(np.random.default_rng(seed).choice(rows, max_rows, replace=False))
    segments = [replace(segment, direction=direction) for segment in corpus.take(rows)]
    if not corpus.is_rated:
        distinct = dict.fromkeys(segments)
        return ExampleSet(
            [], [clean_example(segment, segment.references[0]) for segment in distinct]
        )

    # A translation is clean only if none of its raters marked an error in it.
    rated = []
    clean: dict[tuple[str, str], Example] = {}  # by source and translation
    marked_pairs: set[tuple[str, str]] = set()
    for segment, rating in zip(segments, corpus.ratings(rows), strict=True):
        marks, text = rating.marks(segment), rating.translation
        if rating.is_post_edit:
            # The gold errors come from the post-edit, so the model must not read it as a reference.
            post_edit = segment.references[0]
            segment = segment.without_references()
            clean[segment.source, post_edit] = clean_example(segment, post_edit)
        elif marks:
            marked_pairs.add((segment.source, text))
        elif text.strip():
            clean[segment.source, text] = clean_example(segment, text)
        penalty = sum(mark.penalty for mark in marks)
        rated.append(Example(segment, text, marks_to_annotation(marks, len(text)), penalty))
    return ExampleSet(
        rated, [example for pair, example in clean.items() if pair not in marked_pairs]
    )


def clean_example(segment: Segment, text: str) -> Example:
    """An example without errors. A reference that equals the text is removed."""
    references = tuple(reference for reference in segment.references if reference != text)
    return Example(replace(segment, references=references), text, Annotation(), 0, CLEAN)
