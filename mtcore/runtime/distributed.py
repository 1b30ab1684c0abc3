"""The processes that share one run.

All of them go through the whole run in step, and so always agree on what comes next. Only the heavy
work is divided, by `map_across_ranks`; only the main process reports and writes files. With one
process, nothing here loads torch.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class World:
    rank = 0
    size = 1
    _objects: Any = None  # a process group on the CPU

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    @property
    def has_joined(self) -> bool:
        return self._objects is not None

    def join(self, rank: int, size: int, objects: Any) -> None:
        self.rank, self.size, self._objects = rank, size, objects

    def detach(self) -> bool:
        """Go on alone. True for the first process, which finishes the run."""
        self.barrier()
        self.size = 1
        return self.is_main_process

    def all_gather(self, value: T) -> list[T]:
        """Each process's value, in order."""
        if self.size == 1:
            return [value]
        from torch import distributed

        values = [value] * self.size
        distributed.all_gather_object(values, value, self._objects)
        return values

    def broadcast(self, value: T) -> T:
        """The first process's value."""
        return self.all_gather(value if self.is_main_process else None)[0]  # type: ignore[return-value]

    def barrier(self) -> None:
        self.all_gather(None)

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def map_across_ranks(
        self, work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]
    ) -> list[R]:
        """A result for each item. Each process does its own items, and gets all the results."""
        if self.size == 1:
            return list(work(items))
        own, size, self.size = self.shard(items), self.size, 1  # work within it is not shared again
        try:
            done: Any = list(work(own)) if own else []
        except ArithmeticError as error:  # it ends training, and so must reach every process
            done = error
        finally:
            self.size = size
        parts = self.all_gather(done)
        for part in parts:
            if isinstance(part, Exception):
                raise part
        return [parts[index % self.size][index // self.size] for index in range(len(items))]


world = World()
