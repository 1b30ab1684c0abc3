"""Extracts the single file that a zip or tar archive holds."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import IO

from mtcore.data.corpus import ProgressCallback
from mtcore.data.input_file import InputFile

_CHUNK_BYTES = 2**20
_MAX_NAME_CHARACTERS = 60  # At four bytes a character, this still fits in a file name.
# zipfile raises RuntimeError for an encrypted file, and for an unknown compression method.
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
)


def extract_if_archive(file: InputFile, progress: ProgressCallback | None) -> InputFile:
    """Returns the file inside the archive, or `file` itself if it is not an archive."""
    members = {".zip": _zip_members, ".tar": _tar_members, ".tgz": _tar_members}.get(file.suffix)
    if not members:
        return file
    extracted = None
    try:
        for member_path, stream in members(file):
            name = PurePosixPath(member_path.replace("\\", "/")).name[-_MAX_NAME_CHARACTERS:]
            if name.startswith(".") or not name:  # macOS adds hidden files to an archive.
                continue
            if extracted:
                raise file.error(
                    f"the archive holds several files, such as {extracted.name} and {name}; "
                    "unpack it, and choose the files to import"
                )
            extracted = Path(mkdtemp(dir=file.temp_dir), name)
            with extracted.open("wb") as out:
                while chunk := stream.read(_CHUNK_BYTES):
                    out.write(chunk)
                    file.check_size(out.tell())
                    if progress:
                        progress(0)  # The callback may cancel the import, or move it to a worker.
    except _ARCHIVE_ERRORS as error:
        raise file.error(f"the archive cannot be read ({str(error).split(':')[0]})") from error
    if not extracted:
        raise file.error("the archive holds no file")
    return file.open_extracted(extracted)


def _zip_members(file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
    with file.seekable_path() as path, zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                file.check_size(member.file_size)
                with archive.open(member.filename) as stream:
                    yield member.filename, stream


def _tar_members(file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
    with file.open_binary() as content, tarfile.open(fileobj=content, mode="r|") as archive:
        for member in archive:
            if stream := member.isfile() and archive.extractfile(member):
                yield member.name, stream
        while content.read(_CHUNK_BYTES):  # gzip verifies its checksum at the end of the file.
            pass
