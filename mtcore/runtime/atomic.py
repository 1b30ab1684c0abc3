"""Writing a file or a folder so that a reader sees all of it or none of it."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_directory(target: Path) -> Iterator[Path]:
    """Gives an empty folder to fill. If no error is raised, that folder then replaces `target`."""
    building = target.with_name(f"{target.name}.partial")
    shutil.rmtree(building, ignore_errors=True)  # a killed process may have left one
    building.mkdir(parents=True)
    try:
        yield building
        shutil.rmtree(target, ignore_errors=True)
        building.rename(target)
    finally:
        shutil.rmtree(building, ignore_errors=True)


def atomic_write(target: Path, content: bytes) -> None:
    """Several processes may write the same target at once. The last one to finish is kept."""
    building = target.with_suffix(f".{uuid.uuid4().hex}")
    building.write_bytes(content)
    building.replace(target)
