"""Draws training batches and probe sets, adding synthetic errors to clean translations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from random import Random

import numpy as np

from mtcore.annotator.examples import CLEAN, CLEAN_NUMBER, Example, ExampleSet
from mtcore.annotator.synthetic_errors import ERROR_TYPES, inject_error, randomise_numbers
from mtcore.core.segments import MQM_PENALTY, Annotation

# A changed number is the hardest error to learn, and the model also needs examples of correct ones.
_CATEGORY_WEIGHTS = dict.fromkeys(ERROR_TYPES, 1.0) | {"number": 4.0, CLEAN_NUMBER: 2.5, CLEAN: 1.0}
# Each type of error can be added only to some sentences, so several sentences are tried.
_TRAINING_ATTEMPTS = 20
_PROBE_ATTEMPTS = 50  # for each error that is wanted


def probe_examples(clean: Sequence[Example], per_type: int, seed: int) -> list[Example]:
    """Up to `per_type` examples of each type of error, and then up to `per_type` clean ones."""
    rng = Random(seed)
    shuffled = rng.sample(clean, len(clean))
    examples = []
    for error_type in ERROR_TYPES:
        count = 0
        for example in shuffled[: _PROBE_ATTEMPTS * per_type]:
            if count < per_type and (corrupted := _corrupt(example, error_type, clean, rng)):
                examples.append(corrupted)
                count += 1
    return examples + shuffled[:per_type]


def training_batch(
    examples: ExampleSet, batch_size: int, rated_per_batch: int, step: int, seed: int
) -> list[Example]:
    """The batch depends only on the step and the seed, so a checkpoint stores no data position."""
    batch = []
    for position in range((step - 1) * rated_per_batch, step * rated_per_batch):
        epoch, index = divmod(position, len(examples.rated))
        batch.append(examples.rated[_epoch_order(len(examples.rated), seed, epoch)[index]])
    rng = Random(f"{seed} {step}")
    while len(batch) < batch_size:
        [category] = rng.choices(list(_CATEGORY_WEIGHTS), list(_CATEGORY_WEIGHTS.values()))
        for _ in range(_TRAINING_ATTEMPTS):
            if example := _draw_synthetic_example(category, examples.clean, rng):
                batch.append(example)
                break
    return batch


def _draw_synthetic_example(category: str, clean: Sequence[Example], rng: Random) -> Example | None:
    # Take the shorter of two examples, because a long text is slower and is no more useful.
    candidates = rng.choice(clean), rng.choice(clean)
    example = min(candidates, key=lambda candidate: len(candidate.text) // 200)
    if category in ("number", CLEAN_NUMBER):
        for _ in range(3):  # prefer a sentence that already has a number
            if not any(map(str.isdecimal, example.text)):
                example = rng.choice(clean)
        source, text = randomise_numbers(example.segment.source, example.text, rng)
        segment = replace(example.segment, source=source, references=())
        example = replace(example, segment=segment, text=text)
    return _corrupt(example, category, clean, rng) if category in ERROR_TYPES else example


def _corrupt(
    example: Example, error_type: str, clean: Sequence[Example], rng: Random
) -> Example | None:
    """The example with one synthetic error, or None if this type of error does not apply to it."""
    unrelated_text = rng.choice(clean).text
    corrupted = inject_error(error_type, example.segment, example.text, unrelated_text, rng)
    if corrupted is None:
        return None
    text, span = corrupted
    return Example(
        example.segment, text, Annotation((span,)), MQM_PENALTY[span.severity], error_type
    )


@lru_cache(maxsize=2)
def _epoch_order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
