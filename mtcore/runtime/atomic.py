"""Atomic writes: a reader never sees a partly written file or folder."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_directory(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. If no exception is raised, it then replaces `target`."""
    temporary = target.with_name(target.name + _PARTIAL_SUFFIX)
    shutil.rmtree(temporary, ignore_errors=True)  # a killed process may have left one
    temporary.mkdir(parents=True)
    try:
        yield temporary
        shutil.rmtree(target, ignore_errors=True)
        temporary.rename(target)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def delete_partial_directories(parent: Path) -> None:
    """Delete what a process left in `parent` when it was killed inside `atomic_directory`."""
    for folder in parent.glob(f"*{_PARTIAL_SUFFIX}"):
        shutil.rmtree(folder, ignore_errors=True)


def atomic_write(target: Path, content: bytes) -> None:
    """Several processes may write the same target at once. The last write is kept."""
    temporary = target.with_suffix(f".{uuid.uuid4().hex}")
    try:
        temporary.write_bytes(content)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
