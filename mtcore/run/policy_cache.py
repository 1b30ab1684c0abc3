"""Caches the expensive results of a translation model: samples, translations and their scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from mtcore.config.base import RunSpec
from mtcore.run.context import RunContext
from mtcore.runtime.cache import Cache

T = TypeVar("T")
AdvanceProgress = Callable[[int], None]  # takes the number of items just finished


def cached_map(
    run: RunContext[RunSpec],
    stage: str,
    items: Sequence[Any],
    key: list[Any],
    result_type: type[T],
    compute: Callable[[Sequence[Any], int, AdvanceProgress], list[T]],
    chunk_size: int = 1024,
) -> list[T]:
    """One result for each item. `compute` takes a chunk of the items and the chunk's index.

    Each chunk is cached separately, so a crash loses at most one. The base model's results go in
    the cache that all runs share. A trained model's results go in this run's checkpoints.
    """
    cache = Cache(run.checkpoints.work_dir) if run.policy.trained_steps else run.cache
    chunk_type: Any = list[result_type]  # type: ignore[valid-type]
    results: list[T] = []
    with run.reporter.stage(stage, len(items)) as progress:
        progress.cached = True
        for index, start in enumerate(range(0, len(items), chunk_size)):
            chunk = items[start : start + chunk_size]
            chunk_results, was_cached = cache.get_or_compute(
                [key, chunk, index], chunk_type, partial(compute, chunk, index, progress.advance)
            )
            if was_cached:
                progress.skip(len(chunk))
            progress.cached &= was_cached
            results += chunk_results
    return results
