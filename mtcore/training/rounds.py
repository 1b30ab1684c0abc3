"""Steps and batches for offline methods, which build their examples before they train on them.

Some sources give no example: for instance, all their samples may be identical. So the number of
steps in an epoch is known only after the examples are built.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from mtcore.core.segments import Segment

if TYPE_CHECKING:
    from mtcore.training.data import TrainingRow
    from mtcore.training.trainer import Trainer

T = TypeVar("T")


def training_rounds(trainer: Trainer, count: int) -> Iterator[Round]:
    """Divide the run into `count` rounds, each with its own sources."""
    total_steps = trainer.loop.total_steps
    count = min(count, total_steps)
    for number in range(1, count + 1):
        steps = total_steps * number // count - total_steps * (number - 1) // count
        yield Round(trainer, number, count, steps)


class Round:
    """Call `draw_sources`, build examples from the sources, and then iterate over `batches`."""

    def __init__(
        self, trainer: Trainer, number: int = 1, round_count: int = 1, steps: int | None = None
    ) -> None:
        self.number = number
        self.suffix = f", round {number}" if round_count > 1 else ""  # for the names of its stages
        self.rows: list[TrainingRow] = []  # those that `draw_sources` has drawn
        self._trainer = trainer
        self._spec = trainer.run.spec
        self._round_count = round_count
        self._planned_steps = steps or trainer.loop.total_steps
        # Whether `epochs` sets the length of the run. Otherwise the planned steps are final.
        self._counts_epochs = not (self._spec.max_steps or trainer.loop.fixed_total_steps)

    def draw_sources(self, examples_per_source: int = 1) -> list[Segment]:
        """Only as many sources as the round can use, because sampling for them is expensive."""
        data = self._trainer.data
        count = self._planned_steps * self._spec.batch_size
        if not self._counts_epochs:
            count = ceil(count / examples_per_source)
        self.rows = data.next_rows(min(count, len(data)))
        if self._counts_epochs:
            # Rows that are too long have been replaced by repeats from the next epoch. Drop those.
            del self.rows[len(data) - data.too_long :]
        sentences = [sentence for row in self.rows for sentence in row.sentences]
        return sentences if self._counts_epochs else sentences[:count]

    def batches(self, examples: Sequence[T]) -> Iterator[list[T]]:
        """One batch per step. The first epoch is in the given order; later ones are shuffled."""
        trainer = self._trainer
        if not examples:
            trainer.loop.stop_early("no source gave an example to learn from")
        first_step = trainer.step
        batch_size = min(self._spec.batch_size, len(examples))
        steps = self._planned_steps
        if self._counts_epochs:
            # A round of less than one epoch has drawn only its share of the sources.
            epochs = max(self._spec.epochs / self._round_count, 1)
            steps = ceil(epochs * len(examples) / batch_size)
            # Later rounds are expected to be as long as this one.
            rounds_left = self._round_count - self.number + 1
            trainer.loop.set_total_steps(first_step + steps * rounds_left)
        rng = np.random.default_rng([self._spec.seed, 1, first_step])
        stream = None
        for step in trainer.steps(steps, f"Train{self.suffix}"):
            if stream is None:  # a resumed run skips the examples of its finished steps
                skipped = (step - first_step - 1) * batch_size
                stream = islice(_repeat_shuffled(examples, rng), skipped, None)
            yield list(islice(stream, batch_size))


def _repeat_shuffled(examples: Sequence[T], rng: np.random.Generator) -> Iterator[T]:
    yield from examples
    while True:
        yield from (examples[index] for index in rng.permutation(len(examples)))
