"""The base class of long sequences that stay on disk and are read one page at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar, overload

from mtcore.data.arrow_file import Indices

Item = TypeVar("Item")


class PagedSequence(Sequence[Item]):
    @abstractmethod
    def take(self, indices: Indices) -> list[Item]:
        """The items at `indices`, in that order."""

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        rows = range(len(self))
        return self.take(rows[index]) if isinstance(index, slice) else self.take([rows[index]])[0]

    def count(self, item: Item | None = None) -> int:
        """With no argument, returns the length as a queryset does. Paginators call it this way."""
        return len(self) if item is None else super().count(item)
