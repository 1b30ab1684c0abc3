"""A zip or tar archive that holds one file is read as that file."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import IO

from mtcore.data.corpus import Progress
from mtcore.data.input_file import Upload

_CHUNK = 2**20
# RuntimeError is how zipfile refuses a password, or a compression that it does not know.
_UNREADABLE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
)


def unpacked(upload: Upload, progress: Progress | None) -> Upload:
    """The file inside, or the upload itself if it is no archive."""
    members = {".zip": _zip_members, ".tar": _tar_members, ".tgz": _tar_members}.get(upload.suffix)
    if not members:
        return upload
    copy = None
    try:
        for name, stream in members(upload):
            own = PurePosixPath(name.replace("\\", "/")).name[-60:]
            if own.startswith(".") or not own:  # such as what macOS adds
                continue
            if copy:
                raise upload.error(
                    f"it holds several files, such as {copy.name} and {own}; "
                    "unpack it, and choose the ones to import"
                )
            copy = Path(mkdtemp(dir=upload.scratch), own)
            with copy.open("wb") as file:
                while chunk := stream.read(_CHUNK):
                    file.write(chunk)
                    upload.check_size(file.tell())
                    if progress:
                        progress(0)  # so that it can be cancelled, or moved to a worker
    except _UNREADABLE as error:
        raise upload.error(f"the archive cannot be read ({str(error).split(':')[0]})") from error
    if not copy:
        raise upload.error("the archive holds no file")
    return upload.inner(copy)


def _zip_members(upload: Upload) -> Iterator[tuple[str, IO[bytes]]]:
    with upload.seekable() as path, zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                upload.check_size(member.file_size)
                with archive.open(member.filename) as stream:
                    yield member.filename, stream


def _tar_members(upload: Upload) -> Iterator[tuple[str, IO[bytes]]]:
    with upload.binary() as content, tarfile.open(fileobj=content, mode="r|") as archive:
        for member in archive:
            if stream := member.isfile() and archive.extractfile(member):
                yield member.name, stream
        while content.read(_CHUNK):  # gzip's checksum comes last
            pass
