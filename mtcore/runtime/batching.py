"""Batches of similar length."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from mtcore.runtime.heartbeat import heartbeat

T = TypeVar("T")


def by_length(
    lengths: Sequence[int], max_tokens: int, overhead: float = float("inf")
) -> Iterator[list[int]]:
    """Indices in batches of at most `max_tokens` once padded.

    The longest come first, so that a lack of memory shows at once. A batch also ends where a new
    one would save more padding than `overhead`, the fixed cost of a batch in tokens.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batch: list[int] = []
    for position, index in enumerate(order):
        if batch:
            width = max(lengths[batch[0]], 1)
            room = min(len(order) - position, max_tokens // width - len(batch))
            if room <= 0 or (width - lengths[index]) * room > overhead:
                yield batch
                batch = []
        batch.append(index)
    if batch:
        yield batch


def map_by_length(
    work: Callable[[list[int]], Sequence[T]],
    lengths: Sequence[int],
    max_tokens: int,
    overhead: float = float("inf"),
) -> list[T]:
    """Call `work` on each batch of indices, and return its answers in the original order."""
    answers: dict[int, T] = {}
    for batch in by_length(lengths, max_tokens, overhead):
        answers.update(zip(batch, work(batch), strict=True))
        heartbeat()
    return [answers[index] for index in range(len(lengths))]
