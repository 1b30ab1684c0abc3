"""Communication between the processes of a run that uses several devices.

Every process executes the same code in the same order, so all of them make the same decisions. Only
the expensive work is divided, by `map_across_ranks`. Only the main process reports events and
writes files. With one process, this module does not import torch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

T = TypeVar("T")
R = TypeVar("R")


class World:
    """This process's rank, the number of processes, and collectives for Python objects."""

    rank = 0
    size = 1
    _cpu_group: ProcessGroup | None = None

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    @property
    def has_joined(self) -> bool:
        return self._cpu_group is not None

    def join(self, rank: int, size: int, cpu_group: ProcessGroup) -> None:
        self.rank = rank
        self.size = size
        self._cpu_group = cpu_group

    def detach(self) -> bool:
        """Stop communicating. Returns True in the main process, which finishes the run alone."""
        self.barrier()
        self.size = 1
        return self.is_main_process

    def all_gather(self, value: T) -> list[T]:
        """Return every process's value, in the order of their ranks."""
        if self.size == 1:
            return [value]
        from torch import distributed

        values = [value] * self.size
        distributed.all_gather_object(values, value, self._cpu_group)
        return values

    def broadcast(self, value: T) -> T:
        """Return the main process's value in every process."""
        return cast(T, self.all_gather(value if self.is_main_process else None)[0])

    def barrier(self) -> None:
        self.all_gather(None)

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def map_across_ranks(
        self, process_shard: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]
    ) -> list[R]:
        """Each process computes the results for its shard, and receives those of all the items."""
        if self.size == 1:
            return list(process_shard(items))
        local_items = self.shard(items)
        world_size = self.size
        self.size = 1  # so that a nested call does not divide the shard again
        outcome: list[R] | ArithmeticError
        try:
            outcome = list(process_shard(local_items)) if local_items else []
        except ArithmeticError as error:  # it stops training, so every process must raise it
            outcome = error
        finally:
            self.size = world_size
        results_by_rank = []
        for rank_outcome in self.all_gather(outcome):
            if isinstance(rank_outcome, ArithmeticError):
                raise rank_outcome
            results_by_rank.append(rank_outcome)
        return [
            results_by_rank[index % world_size][index // world_size] for index in range(len(items))
        ]


world = World()
