"""A disk cache for the results of expensive stages, keyed by a hash of their inputs."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from pydantic_core import to_json

from mtcore.runtime.atomic import atomic_write
from mtcore.runtime.distributed import world

T = TypeVar("T")

# Increase this when a code change gives a different result for the same inputs. Checkpoints also
# contain cache entries, so config/upgrades.py then needs a new step.
_VERSION = 2
# How long to wait for another run that is computing the same value. That run may be frozen.
_LOCK_TIMEOUT_SECONDS = 600
_IN_USE_DIR = "in-use"  # has a symbolic link to each unfinished run's `in_use_file`


class _CachedFile(NamedTuple):
    path: Path
    size: int
    last_used: float


class Cache:
    def __init__(self, root: Path, in_use_file: Path | None = None) -> None:
        """`in_use_file` lists the keys that a run uses. While it exists, they are not pruned."""
        self.root = root
        self._in_use_file = in_use_file

    def path(self, inputs: object, suffix: str) -> Path:
        """The path of a file in the entry for these inputs. An entry is pruned as a whole."""
        return self.root / (hashlib.sha256(to_json([_VERSION, inputs])).hexdigest() + suffix)

    def get_or_compute(
        self, inputs: object, value_type: type[T], compute: Callable[[], T]
    ) -> tuple[T, bool]:
        """Return the value for these inputs, and whether it was already in the cache.

        If several runs need the same value, the first computes it and the others wait. A run that
        is killed leaves no partial entry.
        """
        path = self.path(inputs, ".json")
        adapter = TypeAdapter(value_type)
        stored = None
        with ExitStack() as stack:
            if world.is_main_process:
                self.root.mkdir(parents=True, exist_ok=True)
                self._mark_in_use(path.stem)
                with suppress(Timeout):
                    stack.enter_context(FileLock(path.with_suffix(".lock"), _LOCK_TIMEOUT_SECONDS))
                with suppress(FileNotFoundError):
                    os.utime(path)
                    stored = path.read_bytes()
            if stored := world.broadcast(stored):
                return adapter.validate_json(stored), True
            value = compute()
            if world.is_main_process:
                atomic_write(path, adapter.dump_json(value))
        return value, False

    def prune(self, max_bytes: float) -> None:
        """Delete the least recently used entries, until the cache has at most `max_bytes`."""
        entries: dict[str, list[_CachedFile]] = defaultdict(list)
        for path in filter(Path.is_file, self.root.glob("*")):
            with suppress(FileNotFoundError):  # another run may be pruning at the same time
                stat = path.stat()
                key = path.name.partition(".")[0]
                entries[key].append(_CachedFile(path, stat.st_size, stat.st_mtime))
        excess = sum(file.size for files in entries.values() for file in files) - max_bytes
        prunable = entries.keys() - self._keys_in_use()
        for key in sorted(prunable, key=lambda key: max(file.last_used for file in entries[key])):
            if excess <= 0:
                break
            # Delete the JSON value first, so that it never refers to a deleted file.
            for file in sorted(entries[key], key=lambda file: file.path.suffix != ".json"):
                file.path.unlink(missing_ok=True)
                excess -= file.size

    def release(self) -> None:
        """Allow the entries that this run used to be pruned. Call it when the run has finished."""
        if self._in_use_file:
            self._in_use_file.unlink(missing_ok=True)

    def _mark_in_use(self, key: str) -> None:
        if self._in_use_file:
            with self._in_use_file.open("a") as file:
                print(key, file=file)
            link = self.root / _IN_USE_DIR / hashlib.sha256(bytes(self._in_use_file)).hexdigest()
            link.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(self._in_use_file)

    def _keys_in_use(self) -> set[str]:
        keys = set()
        for link in self.root.glob(f"{_IN_USE_DIR}/*"):
            try:
                keys.update(link.read_text().split())
            except FileNotFoundError:
                link.unlink(missing_ok=True)
        return keys
