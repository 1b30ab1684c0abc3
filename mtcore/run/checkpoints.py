"""The checkpoints from which a stopped run can resume.

A checkpoint is a folder. It contains the training state, and hard links to the files in the run's
`work` folder. Those files are replaced, never rewritten, so a link keeps its old content.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtcore.config.launch import Launch
from mtcore.core.errors import InputError
from mtcore.runtime.atomic import atomic_directory
from mtcore.runtime.distributed import world

_STATE_FILE = "state.pt"
_MANIFEST_FILE = "files"


def checkpoints_in(root: Path) -> list[Path]:
    """The checkpoints in a run's folder, oldest first."""
    return sorted(root.glob("checkpoint-*[0-9]"))


def is_complete_checkpoint(folder: Path) -> bool:
    manifest = folder / _MANIFEST_FILE
    return manifest.exists() and all(
        (folder / name).exists() for name in manifest.read_text().split()
    )


class Checkpoints:
    def __init__(self, root: Path, launch: Launch) -> None:
        self.work_dir = root / "work"
        self.resume_from: Path | None = None
        # On a server, the worker removes a checkpoint after it has recorded the next one.
        self.keep_all = False
        self.stop_requested = False
        self._root, self._launch = root, launch
        self._can_save = False
        self._last_save_time = time.monotonic()

    def all(self) -> list[Path]:
        return checkpoints_in(self._root)

    def open(self) -> Path | None:
        """Restore `work_dir` from `resume_from`, and return that checkpoint's state file."""
        checkpoint = self.resume_from
        if checkpoint and not self._launch.matches_checkpoint(checkpoint):
            raise InputError(
                f"{checkpoint} is a checkpoint of another spec, model or data; "
                "choose another folder, or remove it"
            )
        if world.is_main_process:
            shutil.rmtree(self.work_dir, ignore_errors=True)
            if checkpoint:
                shutil.copytree(checkpoint / "work", self.work_dir, copy_function=_link_or_copy)
            self.work_dir.mkdir(parents=True, exist_ok=True)
        return checkpoint / _STATE_FILE if checkpoint else None

    @contextmanager
    def save_before_stopping(self) -> Iterator[None]:
        """In this block, a run that is asked to stop first finishes its step and saves."""
        self._can_save = True
        try:
            yield
        finally:
            self._can_save = False

    def request_stop(self, *_: Any) -> None:
        """A signal handler. A second signal stops the run at once."""
        if self.stop_requested or not self._can_save:
            raise KeyboardInterrupt
        self.stop_requested = True

    def is_due(self, interval_seconds: float) -> bool:
        return self.stop_requested or time.monotonic() - self._last_save_time >= interval_seconds

    def save(self, step: int, write_state: Callable[[Path], None]) -> Path:
        older = self.all()
        folder = self._root / f"checkpoint-{step:09}"
        with atomic_directory(folder) as building:
            shutil.copytree(self.work_dir, building / "work", copy_function=_link_or_copy)
            self._launch.write(building / "launch.json")
            write_state(building / _STATE_FILE)
            files = list(filter(Path.is_file, building.rglob("*")))
            manifest = building / _MANIFEST_FILE
            manifest.write_text("\n".join(str(file.relative_to(building)) for file in files))
            # Without fsync, a power failure could leave a file that has a name but no content.
            for file in [*files, manifest]:
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
        if not self.keep_all:
            for checkpoint in older:
                shutil.rmtree(checkpoint)
        self._last_save_time = time.monotonic()
        return folder

    def clear(self) -> None:
        for folder in [self.work_dir] if self.keep_all else [self.work_dir, *self.all()]:
            shutil.rmtree(folder, ignore_errors=True)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # some shared file systems have no hard links
        shutil.copyfile(source, target)
