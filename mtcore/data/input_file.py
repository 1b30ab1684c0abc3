"""Reads a user's file as bytes, text or lines. It decompresses, decodes and enforces the limits."""

import codecs
import gzip
import io
import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

from mtcore.core.errors import InputError
from mtcore.data import limits
from mtcore.data.import_options import OptionNeededError, validate_encoding

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_GZIP_MAGIC = b"\x1f\x8b"
_BYTE_ORDER_MARK = "\ufeff"
_CHUNK_BYTES = 2**16
_EXPANSION_CHECK_CHUNKS = 1024


class InputFile:
    def __init__(
        self,
        path: Path,
        temp_dir: Path,
        encoding: str | None = None,
        archive_size: int = 0,
        name: str = "",
    ) -> None:
        self.path = path
        self.name = name or path.name  # For a file from an archive, its path inside the archive.
        self.temp_dir = temp_dir
        self._chosen_encoding = encoding
        try:
            self.size = path.stat().st_size
            with path.open("rb") as file:
                self._is_gzipped = file.read(2) == _GZIP_MAGIC
        except OSError as error:
            raise self.error(f"the file cannot be read ({error.strerror})") from error
        self._compressed_size = archive_size or self.size
        self.check_size(self.size)
        with self.open_binary() as stream:
            self._first_bytes = stream.read(_CHUNK_BYTES)
            if self._is_gzipped:
                # Decompressing is much faster than parsing, so look for a gzip bomb first.
                for _ in range(_EXPANSION_CHECK_CHUNKS):
                    stream.read(_CHUNK_BYTES)
        self.fraction_read = 0.0
        if not self._first_bytes:
            raise self.error("the file is empty")

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def open_extracted(self, path: Path, name: str) -> "InputFile":
        """A file that was extracted from this archive. Its expansion counts from the archive."""
        return InputFile(path, self.temp_dir, self._chosen_encoding, self.size, name)

    def error(self, message: str, line: int | None = None) -> InputError:
        location = f"{self.name}, line {line}" if line else self.name
        return InputError(f"{location}: {message}")

    def option_error(self, message: str, line: int | None = None) -> OptionNeededError:
        return OptionNeededError(str(self.error(message, line)))

    def check_size(self, content_size: int, limit: int | None = None) -> None:
        """Refuses the file if its content is over the limit, or has expanded too much."""
        limit = limit or limits.MAX_FILE_BYTES
        if content_size > limit:
            amount = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
            raise self.error(f"its content is over the limit of {amount}; split it into parts")
        self.check_expansion(content_size, self._compressed_size)

    def check_expansion(self, content_size: int, compressed_size: int) -> None:
        allowed = max(limits.EXPANSION_ALLOWANCE_BYTES, compressed_size * limits.MAX_EXPANSION)
        if content_size > allowed:
            raise self.error(
                f"it decompresses to over {limits.MAX_EXPANSION} times its size, which is the limit"
            )

    @contextmanager
    def open_binary(self, limit: int | None = None) -> Iterator[io.BufferedIOBase]:
        self.check_size(self.size, limit)
        with self.path.open("rb") as raw:
            content = gzip.GzipFile(fileobj=raw) if self._is_gzipped else raw
            limited = _LimitedReader(self, raw, content, limit)
            with io.BufferedReader(limited, _CHUNK_BYTES) as stream:
                yield stream

    @contextmanager
    def seekable_path(self, limit: int | None = None) -> Iterator[Path]:
        """The path of the decompressed content, for formats that keep their index at the end."""
        if not self._is_gzipped:
            yield self.path
            return
        with NamedTemporaryFile(dir=self.temp_dir) as copy, self.open_binary(limit) as stream:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            yield Path(copy.name)

    def head(self) -> str:
        """The start of the text, for recognising the format. Undecodable bytes are replaced."""
        return self._first_bytes.decode(self._encoding(), "replace").removeprefix(_BYTE_ORDER_MARK)

    def chunks(
        self, declared_encoding: str | None = None, limit: int | None = None
    ) -> Iterator[str]:
        """Yields the text in pieces of arbitrary length."""
        encoding = self._encoding(declared_encoding)
        with self.open_binary(limit) as stream:
            byte_chunks = iter(lambda: stream.read(_CHUNK_BYTES), b"")
            line = 1
            try:
                for index, chunk in enumerate(codecs.iterdecode(byte_chunks, encoding)):
                    yield chunk if index else chunk.removeprefix(_BYTE_ORDER_MARK)
                    line += chunk.count("\n")
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
                raise self.option_error(
                    f"this is not {encoding.removesuffix('-sig').upper()} text; save the file as "
                    "UTF-8, or name its encoding (Excel in western Europe writes windows-1252)",
                    line,
                ) from error

    def lines(
        self, declared_encoding: str | None = None, limit: int | None = None
    ) -> Iterator[str]:
        """Yields lines without their endings: LF and CRLF, or CR in a file that has no LF."""
        head = self.head()
        newline = "\r" if "\r" in head and "\n" not in head else "\n"
        line_count = 0
        partial_line = ""
        for chunk in self.chunks(declared_encoding, limit):
            text = partial_line + chunk
            if "\0" in chunk:
                line = line_count + text.count(newline, 0, text.index("\0")) + 1
                raise self.error("this is binary data, not text: it has a NUL character", line)
            *complete_lines, partial_line = text.replace("\r\n", newline).split(newline)
            line_count += len(complete_lines)
            yield from complete_lines
            if len(partial_line) > limits.MAX_LINE_CHARACTERS:
                message = f"the line is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
                raise self.error(message, line_count + 1)
        if partial_line:
            yield partial_line

    def _encoding(self, declared: str | None = None) -> str:
        """In order of priority: the user's choice, a byte-order mark, the declaration, UTF-8."""
        detected = json.detect_encoding(self._first_bytes)
        from_file = declared if declared and detected == "utf-8" else detected
        try:
            return validate_encoding(self._chosen_encoding or from_file)
        except ValueError as error:
            raise self.error(str(error)) from error


class _LimitedReader(io.RawIOBase):
    """Reads `content`, checks the limits, and takes the progress from the position in `raw`."""

    def __init__(
        self, file: InputFile, raw: io.BufferedIOBase, content: io.BufferedIOBase, limit: int | None
    ) -> None:
        self._file = file
        self._raw = raw
        self._content = content
        self._limit = limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        try:
            byte_count = self._content.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self._file.error(f"the gzip data is damaged or truncated ({error})") from error
        self._file.check_size(self._content.tell(), self._limit)
        self._file.check_expansion(self._content.tell(), self._raw.tell())
        self._file.fraction_read = self._raw.tell() / max(self._file.size, 1)
        return byte_count
