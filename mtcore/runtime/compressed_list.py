"""A list that takes little memory, for many small objects that are read only in order."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")


class CompressedList(Generic[T]):
    """Each chunk is kept as compressed JSON, and only one chunk is expanded at a time."""

    def __init__(self, adapter: TypeAdapter[list[T]]) -> None:
        self._adapter = adapter
        self._chunks: list[bytes] = []

    def extend(self, chunk: Sequence[T]) -> None:
        self._chunks.append(zlib.compress(self._adapter.dump_json(list(chunk)), level=1))

    def __iter__(self) -> Iterator[T]:
        for chunk in self._chunks:
            yield from self._adapter.validate_json(zlib.decompress(chunk))
