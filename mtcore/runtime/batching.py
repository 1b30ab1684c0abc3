"""Grouping sequences of similar length into batches, to reduce padding."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from mtcore.runtime.heartbeat import heartbeat

T = TypeVar("T")


def batches_by_length(
    lengths: Sequence[int], max_tokens: int, overhead: float = float("inf")
) -> Iterator[list[int]]:
    """Yield batches of indices. A batch has at most `max_tokens` tokens, including padding.

    The longest sequences come first, so that an out-of-memory error happens early. A batch also
    ends if a new batch would save more padding than `overhead`, a batch's fixed cost in tokens.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batch: list[int] = []
    for position, index in enumerate(order):
        if batch:
            padded_length = max(lengths[batch[0]], 1)
            rows_to_add = min(len(order) - position, max_tokens // padded_length - len(batch))
            if rows_to_add <= 0 or (padded_length - lengths[index]) * rows_to_add > overhead:
                yield batch
                batch = []
        batch.append(index)
    if batch:
        yield batch


def map_in_batches(
    process_batch: Callable[[list[int]], Sequence[T]],
    lengths: Sequence[int],
    max_tokens: int,
    overhead: float = float("inf"),
) -> list[T]:
    """Call `process_batch` on each batch of indices. The results are in the original order."""
    results: dict[int, T] = {}
    for batch in batches_by_length(lengths, max_tokens, overhead):
        results.update(zip(batch, process_batch(batch), strict=True))
        heartbeat()
    return [results[index] for index in range(len(lengths))]
