"""Excel workbooks."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mtcore.data import limits
from mtcore.data.import_options import AmbiguousColumns
from mtcore.data.input_file import Upload
from mtcore.data.readers import table
from mtcore.data.readers.base import Reading, Units
from mtcore.data.readers.headers import find_sides

_ADDRESS = re.compile(r"([A-Za-z]+)(\d+)")
# zipfile and expat answer damage with many built-in errors besides their own.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    expat.ExpatError,
    CalamineError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    LookupError,
)


def read(reading: Reading) -> Units:
    file = reading.file
    with file.seekable(limits.MAX_WORKBOOK_BYTES) as path:
        try:
            _check_limits(file, path)
            with path.open("rb") as stream:
                sheet = _choose_sheet(reading, CalamineWorkbook.from_filelike(stream))
        except _DAMAGE as error:
            raise file.error(f"this is not a readable xlsx workbook ({error})") from error
    if sheet:
        yield from table.read_rows(reading, _rows(file, sheet))


def _choose_sheet(reading: Reading, book: CalamineWorkbook) -> CalamineSheet | None:
    """The one that the user named, the only one with cells, or the only one with a header."""
    file, wanted = reading.file, reading.options.sheet
    if wanted in book.sheet_names:
        return _sheet(book, wanted)
    tops = {}
    for about in book.sheets_metadata:
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
            sheet = _sheet(book, about.name)
            if top := list(islice(table.filled(_rows(file, sheet)), table.SAMPLE_ROWS)):
                tops[about.name] = top
    if not tops:
        return None
    headed = [
        name
        for name, top in tops.items()
        if any(all(find_sides(cells, reading.direction)[:2]) for _, cells in top)
    ]
    candidates = headed or list(tops)
    if len(candidates) > 1 or wanted:
        problem = (
            f"no sheet is called {wanted!r}" if wanted else "several sheets could hold the data"
        )
        preview = table.preview([], [cells for _, cells in tops[candidates[0]]])
        preview.sheets = list(tops)
        raise AmbiguousColumns(f"{file.name}: {problem}; choose one of {', '.join(tops)}", preview)
    if len(tops) > 1:
        reading.notes.append(f"Only the sheet {candidates[0]!r} names both sides, so it was read.")
    return _sheet(book, candidates[0])


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _rows(file: Upload, sheet: CalamineSheet) -> Iterator[table.Row]:
    if sheet.start is None or sheet.end is None:
        return
    margin = [""] * sheet.start[1]  # so that column numbers match the sheet's letters
    for number, values in enumerate(sheet.iter_rows(), 1):
        cells = [_text(value) for value in values]
        file.done = number / (sheet.end[0] + 1)
        yield number, margin + cells


def _text(value: object) -> str:
    """Text as it is; a number, date or truth value in its plainest form."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _check_limits(file: Upload, path: Path) -> None:
    """Calamine holds a sheet as a full grid of separate strings, so measure that grid first."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        file.check_size(sum(part.file_size for part in parts), limits.MAX_WORKBOOK_BYTES)
        if "xl/workbook.xml" not in archive.namelist():
            raise zipfile.BadZipFile("it has no xl/workbook.xml")
        strings: list[int] = []
        # Reading a part to its end also proves that it is no larger than it claims.
        for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
            with archive.open(part) as stream:
                try:
                    _Meter(file, strings).parser.ParseFile(stream)
                except expat.ExpatError:
                    if part.filename.lower().endswith(".xml"):
                        raise
                while stream.read(2**20):
                    pass


class _Meter:
    """Follows one XML part: the grid that its cells span, and the shared text that they repeat."""

    def __init__(self, file: Upload, strings: list[int]) -> None:
        self._file, self._strings = file, strings
        self._shared, self._tag = False, ""
        self._row = self._column = self._rows = self._columns = self._characters = 0
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.CharacterDataHandler = self._data
        self.parser.EntityDeclHandler = self._refuse_entity

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag = tag.rpartition(":")[2]
        if tag == "si":
            self._strings.append(0)
        elif tag == "row":
            number = attributes.get("r", "")
            self._row, self._column = int(number) if number.isdecimal() else self._row + 1, 0
        elif tag == "c":
            self._shared = attributes.get("t") == "s"
            self._column += 1  # unless it gives its address, a cell follows the last
            if address := _ADDRESS.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(address[2]), 0
                for letter in address[1].upper():
                    self._column = self._column * 26 + ord(letter) - ord("A") + 1
        elif tag in ("v", "is"):  # a cell that is only formatted takes no room
            self._rows, self._columns = max(self._rows, self._row), max(self._columns, self._column)
            if self._rows * self._columns > limits.MAX_SHEET_CELLS:
                raise self._file.error(
                    f"a sheet of {self._rows:,} rows and {self._columns:,} columns is over the "
                    f"limit of {limits.MAX_SHEET_CELLS:,} cells; delete stray cells or save as CSV"
                )

    def _data(self, text: str) -> None:
        if self._tag == "t" and self._strings and not self._row:
            self._strings[-1] += len(text)
        elif self._tag == "v" and self._shared and text.isdecimal() and len(text) < 10:
            self._characters += self._strings[int(text)] if int(text) < len(self._strings) else 0
            self._file.check_size(self._characters, limits.MAX_WORKBOOK_BYTES)

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        raise self._file.error(f"it has the entity {name!r}, and entities are never expanded")
