"""Extracts the files of a zip or tar archive."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import IO

from mtcore.data import limits
from mtcore.data.corpus import ProgressCallback
from mtcore.data.input_file import InputFile
from mtcore.data.notes import list_names

_CHUNK_BYTES = 2**20
_MAX_NAME_CHARACTERS = 60  # At four bytes a character, this still fits in a file name.
_MAX_PATH_CHARACTERS = 200
# zipfile raises RuntimeError for an encrypted file, and for an unknown compression method.
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    UnicodeDecodeError,
)
# macOS, Windows, Office and Git add these files and folders without the user's knowledge.
_HIDDEN_NAME = re.compile(r"\.(?!\.$).*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini", re.I)
_DOCUMENTATION_NAME = re.compile(r"(readme|licen[cs]e|copying|citation)(\.(txt|md|rst))?", re.I)


def extract_if_archive(
    file: InputFile, notes: list[str], progress: ProgressCallback | None
) -> list[InputFile]:
    """The files inside the archive, in its order, or `file` itself if it is not an archive."""
    if file.suffix not in _MEMBER_READERS:
        return [file]
    try:
        extracted = list(_extract(file, progress))
    except _ARCHIVE_ERRORS as error:
        raise file.error(f"the archive cannot be read ({str(error).split(':')[0]})") from error
    if not extracted:
        raise file.error("the archive holds no file")
    kept = [member for member in extracted if _may_hold_data(member[0])] or extracted
    if left_out := [name for path, name in extracted if (path, name) not in kept]:
        notes.append(
            f"These files in {file.name} are empty or are documentation, so they were not read: "
            f"{list_names(left_out)}."
        )
    return [file.open_extracted(path, name) for path, name in kept]


def _may_hold_data(path: Path) -> bool:
    return bool(path.stat().st_size) and not _DOCUMENTATION_NAME.fullmatch(path.name)


def _extract(file: InputFile, progress: ProgressCallback | None) -> Iterator[tuple[Path, str]]:
    """Yields each extracted file with its path inside the archive, which is only ever shown."""
    file_count = total_bytes = 0
    for member_name, stream in _MEMBER_READERS[file.suffix](file):
        # A tar archive may have names in any encoding.
        name = member_name.encode(errors="replace").decode().replace("\\", "/").replace("\0", "")
        member = PurePosixPath(name)
        if member.name in ("", "..") or any(map(_HIDDEN_NAME.fullmatch, member.parts)):
            continue
        file_count += 1
        if file_count > limits.MAX_ARCHIVE_FILES:
            raise file.error(
                f"the archive is over the limit of {limits.MAX_ARCHIVE_FILES:,} files; "
                "import it in parts, and merge the datasets"
            )
        path = Path(mkdtemp(dir=file.temp_dir), member.name[-_MAX_NAME_CHARACTERS:])
        with path.open("wb") as out:
            while chunk := stream.read(_CHUNK_BYTES):
                total_bytes += out.write(chunk)
                file.check_size(total_bytes)
                if progress:
                    progress(0)  # The callback may cancel the import, or move it to a worker.
        yield path, str(member)[-_MAX_PATH_CHARACTERS:]


def _zip_members(file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
    with file.seekable_path() as path, zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                file.check_size(member.file_size)
                with archive.open(member) as stream:
                    yield member.filename, stream


def _tar_members(file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
    with file.open_binary() as content, tarfile.open(fileobj=content, mode="r|") as archive:
        for member in archive:
            if stream := member.isfile() and archive.extractfile(member):
                yield member.name, stream
        while content.read(_CHUNK_BYTES):  # gzip verifies its checksum at the end of the file.
            pass


_MEMBER_READERS = {".zip": _zip_members, ".tar": _tar_members, ".tgz": _tar_members}
