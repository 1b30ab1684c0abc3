"""A cache of expensive stages, keyed by their inputs."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from pydantic import TypeAdapter
from pydantic_core import to_json

T = TypeVar("T")

_VERSION = 1  # raise it when the same inputs come to give another result


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def fetch(self, inputs: Any, kind: type[T], build: Callable[[], T]) -> tuple[T, bool]:
        """The value for these inputs, and whether it was already there.

        Runs that want the same value wait for the first; a killed one leaves no partial entry.
        """
        self.root.mkdir(parents=True, exist_ok=True)
        path = self.root / f"{hashlib.sha256(to_json([_VERSION, inputs])).hexdigest()}.json"
        adapter = TypeAdapter(kind)
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                return adapter.validate_json(path.read_bytes()), True
            value = build()
            aside = path.with_suffix(".partial")
            aside.write_bytes(adapter.dump_json(value))
            aside.replace(path)
        return value, False
