"""Where a run keeps what it needs to go on after a stop.

A checkpoint is a folder, built aside and renamed. Besides the trainer's state it has links to the
files in `work`, which are replaced and never rewritten.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtcore.errors import InputError
from mtcore.group import group
from mtcore.launch import Launch

_STATE = "state.pt"
_FILES = "files"


def checkpoints_in(root: Path) -> list[Path]:
    """Oldest first."""
    return sorted(root.glob("checkpoint-*[0-9]"))


class Checkpoints:
    def __init__(self, root: Path, launch: Launch) -> None:
        self.work = root / "work"
        self.start: Path | None = None  # the checkpoint to go on from
        self.keep_all = False  # a worker removes each, once it has recorded the next
        self.is_stopping = self._can_save = False
        self._root, self._launch = root, launch
        self._saved = time.monotonic()

    @staticmethod
    def is_whole(folder: Path) -> bool:
        listed = folder / _FILES
        return listed.exists() and all((folder / n).exists() for n in listed.read_text().split())

    def all(self) -> list[Path]:
        return checkpoints_in(self._root)

    def open(self) -> Path | None:
        """Set `work` as it was at the start's checkpoint, and give that one's state."""
        if self.start and not self._launch.made(self.start):
            raise InputError(
                f"{self.start} is a checkpoint of another spec, model or data; "
                "choose another folder, or remove it"
            )
        if group.is_first:
            shutil.rmtree(self.work, ignore_errors=True)
            if self.start:
                shutil.copytree(self.start / "work", self.work, copy_function=_link)
            self.work.mkdir(parents=True, exist_ok=True)
        return self.start and self.start / _STATE

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Within this, a run that is told to stop ends its step and saves first."""
        self._can_save = True
        try:
            yield
        finally:
            self._can_save = False

    def stop(self, *_: Any) -> None:
        """A signal handler. Told twice, it stops at once."""
        if self.is_stopping or not self._can_save:
            raise KeyboardInterrupt
        self.is_stopping = True

    def is_due(self, every_seconds: float) -> bool:
        return self.is_stopping or time.monotonic() - self._saved >= every_seconds

    def save(self, step: int, write: Callable[[Path], None]) -> Path:
        older, folder = self.all(), self._root / f"checkpoint-{step:09}"
        aside = folder.with_suffix(".partial")
        shutil.rmtree(aside, ignore_errors=True)
        try:
            shutil.copytree(self.work, aside / "work", copy_function=_link)
            self._launch.write(aside / "launch.json")
            write(aside / _STATE)
            files = list(filter(Path.is_file, aside.rglob("*")))
            (aside / _FILES).write_text("\n".join(str(file.relative_to(aside)) for file in files))
            for file in [*files, aside / _FILES]:
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())  # or a power cut could leave a name with no data
            aside.rename(folder)
        finally:
            shutil.rmtree(aside, ignore_errors=True)
        for old in () if self.keep_all else older:
            shutil.rmtree(old)
        self._saved = time.monotonic()
        return folder

    def clear(self) -> None:
        for folder in [self.work, *(() if self.keep_all else self.all())]:
            shutil.rmtree(folder, ignore_errors=True)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # some shared file systems have no hard links
        shutil.copyfile(source, target)
