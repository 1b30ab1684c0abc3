"""A user's file as bytes, text or lines: unzipped, decoded and held to the limits."""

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
from typing import Any

from mtcore.core.errors import InputError
from mtcore.data import limits
from mtcore.data.import_options import known_encoding

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 2**16
_PROBE_CHUNKS = 1024


class Upload:
    def __init__(
        self, path: Path, scratch: Path, encoding: str | None = None, packed_size: int = 0
    ) -> None:
        self.path = path
        self.name = path.name
        self.scratch = scratch
        self._encoding = encoding
        try:
            self.size = path.stat().st_size
            with path.open("rb") as file:
                self._gzipped = file.read(2) == _GZIP_MAGIC
        except OSError as error:
            raise self.error(f"cannot be read ({error.strerror})") from error
        self._packed_size = packed_size or self.size
        self.check_size(self.size)
        with self.binary() as stream:
            self.head = stream.read(_CHUNK)
            # Unzipping is far quicker than parsing, so a bomb is best found before any parsing.
            for _ in range(_PROBE_CHUNKS if self._gzipped else 0):
                stream.read(_CHUNK)
        self.done = 0.0  # the share that has been read
        if not self.head:
            raise self.error("the file is empty")

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def inner(self, path: Path) -> "Upload":
        """A file that was unpacked from this one. Its limits go by what was uploaded."""
        return Upload(path, self.scratch, self._encoding, self.size)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def check_size(self, size: int, limit: int | None = None) -> None:
        """Refuse the file if `size`, that of its content, is too great or is out of proportion."""
        limit = limit or limits.MAX_FILE_BYTES
        if size > limit:
            amount = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
            raise self.error(f"its content is over the limit of {amount}; split it into parts")
        self.check_expansion(size, self._packed_size)

    def check_expansion(self, size: int, compressed: int) -> None:
        if size > max(limits.EXPANSION_ALLOWANCE_BYTES, compressed * limits.MAX_EXPANSION):
            raise self.error(
                f"it decompresses to over {limits.MAX_EXPANSION} times its size, which is the limit"
            )

    @contextmanager
    def binary(self, limit: int | None = None) -> Iterator[io.BufferedIOBase]:
        self.check_size(self.size, limit)
        with self.path.open("rb") as file:
            content = gzip.GzipFile(fileobj=file) if self._gzipped else file
            with io.BufferedReader(_Metered(self, file, content, limit), _CHUNK) as stream:
                yield stream

    @contextmanager
    def seekable(self, limit: int | None = None) -> Iterator[Path]:
        """The content as a file, for formats that keep their index at the end."""
        if not self._gzipped:
            yield self.path
            return
        with NamedTemporaryFile(dir=self.scratch) as copy, self.binary(limit) as stream:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            yield Path(copy.name)

    def encoding(self, declared: str | None = None) -> str:
        """The user's choice, else the byte-order mark's, else the file's own word, else UTF-8."""
        marked = json.detect_encoding(self.head)
        try:
            return known_encoding(self._encoding or (marked == "utf-8" and declared) or marked)
        except ValueError as error:
            raise self.error(str(error)) from error

    def sample(self) -> str:
        """The start of the file, good enough to recognise it by."""
        return self.head.decode(self.encoding(), "replace").removeprefix("\ufeff")

    def chunks(self, declared: str | None = None, limit: int | None = None) -> Iterator[str]:
        """The text in pieces of no special length."""
        encoding = self.encoding(declared)
        with self.binary(limit) as stream:
            line, mark = 1, "\ufeff"
            try:
                for chunk in codecs.iterdecode(iter(lambda: stream.read(_CHUNK), b""), encoding):
                    yield chunk.removeprefix(mark)
                    line, mark = line + chunk.count("\n"), ""
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
                raise self.error(
                    f"this is not {encoding.removesuffix('-sig').upper()} text; save the file as "
                    "UTF-8, or name its encoding (Excel in western Europe writes windows-1252)",
                    line,
                ) from error

    def lines(self, declared: str | None = None, limit: int | None = None) -> Iterator[str]:
        """Lines without their ends. Only LF and CRLF end one, or CR in a file that has no LF."""
        sample = self.sample()
        end = "\r" if "\r" in sample and "\n" not in sample else "\n"
        count, rest = 0, ""
        for chunk in self.chunks(declared, limit):
            text = rest + chunk
            if "\0" in chunk:
                line = count + text.count(end, 0, text.index("\0")) + 1
                raise self.error("this is binary data, not text: it has a NUL character", line)
            *whole, rest = text.replace("\r\n", end).split(end)
            count += len(whole)
            yield from whole
            if len(rest) > limits.MAX_LINE_CHARACTERS:
                message = f"the line is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
                raise self.error(message, count + 1)
        if rest:
            yield rest


class _Metered(io.RawIOBase):
    """Keeps an upload's progress and limits as its content is read."""

    def __init__(
        self, upload: Upload, file: io.BufferedIOBase, content: io.BufferedIOBase, limit: int | None
    ) -> None:
        self._upload, self._file, self._content, self._limit = upload, file, content, limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._content.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self._upload.error(f"the gzip data is damaged or cut short ({error})") from error
        self._upload.check_size(self._content.tell(), self._limit)
        self._upload.check_expansion(self._content.tell(), self._file.tell())
        self._upload.done = self._file.tell() / max(self._upload.size, 1)
        return count
