"""Uploaded files, kept until they are imported."""

import shutil
import time
import uuid
from collections.abc import Container, Sequence
from pathlib import Path

from django.conf import settings
from django.core.files.move import file_move_safe
from django.core.files.uploadedfile import TemporaryUploadedFile

from mtcore.core.errors import InputError

_KEEP_SECONDS = 24 * 3600  # time for a user to choose the file's columns and try again


def save_upload(files: Sequence[TemporaryUploadedFile]) -> uuid.UUID:
    upload = uuid.uuid4()
    for index, file in enumerate(files):
        # The name is kept because it shows the format. Django has removed any folder from it.
        name = str(file.name).encode()[-200:].decode(errors="ignore")
        path = _prepare_path(upload, index, name)
        file_move_safe(file.temporary_file_path(), str(path))
    return upload


def save_content(name: str, content: bytes) -> uuid.UUID:
    """Save a file that the server has generated, as if it had been uploaded."""
    upload = uuid.uuid4()
    _prepare_path(upload, 0, name).write_bytes(content)
    return upload


def list_files(upload: uuid.UUID) -> list[Path]:
    if files := sorted(_folder(upload).glob("*/*")):
        return files
    raise InputError("the uploaded file is no longer on the server; choose it again")


def discard(upload: uuid.UUID) -> None:
    shutil.rmtree(_folder(upload), ignore_errors=True)


def discard_abandoned(in_use: Container[str]) -> None:
    for folder in (settings.ERRATA_HOME / "uploads").glob("*/"):
        if folder.name not in in_use and time.time() - folder.stat().st_mtime > _KEEP_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


def _prepare_path(upload: uuid.UUID, index: int, name: str) -> Path:
    """Each file gets a numbered folder, which keeps the files in order and allows equal names."""
    folder = _folder(upload) / f"{index:03}"
    folder.mkdir(parents=True)
    return folder / name


def _folder(upload: uuid.UUID) -> Path:
    return settings.ERRATA_HOME / "uploads" / str(upload)
