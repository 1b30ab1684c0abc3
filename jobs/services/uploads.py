"""Uploaded files, kept until they are imported."""

import shutil
import time
import uuid
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.core.files.move import file_move_safe
from django.core.files.uploadedfile import TemporaryUploadedFile

from mtcore.core.errors import InputError

_KEEP_SECONDS = 3600  # time for a user to choose the file's columns and try again

# The name of a file's folder is a prefix, which gives the file's role, and then a number.
_Prefix = Literal["", "target-"]
_NUMBER_PATTERN = "[0-9][0-9][0-9]"


def save_upload(
    files: Sequence[TemporaryUploadedFile],
    target_files: Sequence[TemporaryUploadedFile],
    earlier: uuid.UUID | None = None,
) -> uuid.UUID:
    """If either list is empty, those files come from the earlier upload, which is discarded."""
    upload = uuid.uuid4()
    roles: dict[_Prefix, Sequence[TemporaryUploadedFile]] = {"": files, "target-": target_files}
    for prefix, new_files in roles.items():
        for index, file in enumerate(new_files):
            # The name is kept because it shows the format. Django has removed any folder from it.
            name = str(file.name).encode()[-200:].decode(errors="ignore")
            path = _prepare_path(upload, prefix, index, name)
            file_move_safe(file.temporary_file_path(), str(path))
        if earlier and not new_files:
            for index, kept in enumerate(_find_files(earlier, prefix)):
                kept.rename(_prepare_path(upload, prefix, index, kept.name))
    if earlier:
        discard(earlier)
    return upload


def save_content(name: str, content: bytes) -> uuid.UUID:
    """Save a file that the server has generated, as if it had been uploaded."""
    upload = uuid.uuid4()
    _prepare_path(upload, "", 0, name).write_bytes(content)
    return upload


def list_files(upload: uuid.UUID) -> list[Path]:
    """All the files in order, with the target files last."""
    if files := list_main_files(upload):
        return files + list_target_files(upload)
    raise InputError("the uploaded file is no longer on the server; choose it again")


def list_main_files(upload: uuid.UUID) -> list[Path]:
    return _find_files(upload, "")


def list_target_files(upload: uuid.UUID) -> list[Path]:
    return _find_files(upload, "target-")


def discard(upload: uuid.UUID) -> None:
    shutil.rmtree(_folder(upload), ignore_errors=True)


def discard_abandoned(in_use: Container[str]) -> None:
    """A plain file here is an upload that is arriving, or that was when the server was killed."""
    for path in (settings.ERRATA_HOME / "uploads").glob("*"):
        with suppress(FileNotFoundError):
            if path.name in in_use or time.time() - path.stat().st_mtime < _KEEP_SECONDS:
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()


def _find_files(upload: uuid.UUID, prefix: _Prefix) -> list[Path]:
    return sorted(_folder(upload).glob(f"{prefix}{_NUMBER_PATTERN}/*"))


def _prepare_path(upload: uuid.UUID, prefix: _Prefix, index: int, name: str) -> Path:
    """Each file gets a numbered folder, which keeps the files in order and allows equal names."""
    folder = _folder(upload) / f"{prefix}{index:03}"
    folder.mkdir(parents=True)
    return folder / name


def _folder(upload: uuid.UUID) -> Path:
    return settings.ERRATA_HOME / "uploads" / str(upload)
