"""Hashes that identify the files in a folder."""

import hashlib
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from mtcore.core.errors import InputError
from mtcore.runtime.heartbeat import heartbeat

_BLOCK_BYTES = 2**24
# Some file systems count time in seconds, so a second change within this time can leave no trace.
_SETTLED_SECONDS = 2


def hash_contents(folder: Path, files: Sequence[str]) -> str:
    """A hash of the files' names and bytes. A process reads an unchanged file only once."""
    return _hash_repr([(file, _hash_file(folder / file)) for file in files])


def hash_sizes_and_dates(folder: Path, files: Sequence[str]) -> str:
    stats = {file: (folder / file).stat() for file in files}
    return _hash_repr([(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()])


def _hash_repr(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _hash_file(path: Path) -> str:
    try:
        stat = path.stat()
        # Unlike the modification time, `st_ctime` cannot be kept by a program that copies a file.
        version = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        is_settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
        return (_read_and_hash if is_settled else _read_and_hash.__wrapped__)(path, version)
    except OSError as error:
        raise InputError(f"the file {path.name} cannot be read: {error.strerror}") from error


@lru_cache(maxsize=4096)
def _read_and_hash(path: Path, version: tuple[int, ...]) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
            if len(block) == _BLOCK_BYTES:
                heartbeat()
    return digest.hexdigest()
