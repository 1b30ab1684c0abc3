"""A cache of expensive stages, keyed by their inputs, and kept within a budget."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from pydantic_core import to_json

from mtcore.runtime.atomic import atomic_write
from mtcore.runtime.distributed import world

T = TypeVar("T")

# Raise it when the same inputs come to give another result. Checkpoints hold entries too, which
# would then need a step in upgrades.py.
_VERSION = 2
_WAIT_SECONDS = 600  # for another run to build the same value; it may be frozen
_IN_USE = "in-use"  # a link to each unfinished run's ledger


class Cache:
    def __init__(self, root: Path, in_use_file: Path | None = None) -> None:
        """A run's `ledger` lists what it has used. While that file exists, none of it is pruned."""
        self.root, self._in_use_file = root, in_use_file

    def path(self, inputs: Any, suffix: str) -> Path:
        """A file that is used, kept and pruned with the value for these inputs."""
        return self.root / (hashlib.sha256(to_json([_VERSION, inputs])).hexdigest() + suffix)

    def get_or_compute(self, inputs: Any, kind: type[T], build: Callable[[], T]) -> tuple[T, bool]:
        """The value for these inputs, and whether it was already there.

        Runs that want the same value wait for the first; a killed one leaves no partial entry.
        """
        path, adapter, stored = self.path(inputs, ".json"), TypeAdapter(kind), None
        with ExitStack() as stack:
            if world.is_main_process:
                self.root.mkdir(parents=True, exist_ok=True)
                self._note(path.stem)
                with suppress(Timeout):
                    stack.enter_context(FileLock(path.with_suffix(".lock"), _WAIT_SECONDS))
                with suppress(FileNotFoundError):
                    os.utime(path)
                    stored = path.read_bytes()
            if stored := world.broadcast(stored):
                return adapter.validate_json(stored), True
            value = build()
            if world.is_main_process:
                atomic_write(path, adapter.dump_json(value))
        return value, False

    def prune(self, budget: float) -> None:
        """Remove what has gone unused longest, until no more than `budget` bytes are left."""
        entries: dict[str, list[tuple[Path, os.stat_result]]] = defaultdict(list)
        for file in filter(Path.is_file, self.root.glob("*")):
            with suppress(FileNotFoundError):  # another run prunes too
                entries[file.name.partition(".")[0]].append((file, file.stat()))
        excess = sum(stat.st_size for files in entries.values() for _, stat in files) - budget
        free = entries.keys() - self._in_use()
        for key in sorted(free, key=lambda key: max(stat.st_mtime for _, stat in entries[key])):
            if excess <= 0:
                break
            # The value goes first, so that it never names a file which has gone.
            for file, stat in sorted(entries[key], key=lambda pair: pair[0].suffix != ".json"):
                file.unlink(missing_ok=True)
                excess -= stat.st_size

    def release(self) -> None:
        """The run has finished, and needs nothing more."""
        if self._in_use_file:
            self._in_use_file.unlink(missing_ok=True)

    def _note(self, key: str) -> None:
        if self._in_use_file:
            with self._in_use_file.open("a") as file:
                print(key, file=file)
            link = self.root / _IN_USE / hashlib.sha256(bytes(self._in_use_file)).hexdigest()
            link.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(self._in_use_file)

    def _in_use(self) -> set[str]:
        keys = set()
        for link in self.root.glob(f"{_IN_USE}/*"):
            try:
                keys.update(link.read_text().split())
            except FileNotFoundError:
                link.unlink(missing_ok=True)
        return keys
