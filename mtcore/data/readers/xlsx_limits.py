"""Measures a workbook before Calamine loads it, because Calamine stores a sheet as a full grid."""

import re
import zipfile
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from mtcore.data import limits
from mtcore.data.input_file import InputFile

_CELL_ADDRESS = re.compile(r"(?P<column>[A-Za-z]+)(?P<row>\d+)")


def check_workbook_limits(file: InputFile, path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        file.check_size(sum(part.file_size for part in parts), limits.MAX_WORKBOOK_BYTES)
        if "xl/workbook.xml" not in archive.namelist():
            raise zipfile.BadZipFile("it has no xl/workbook.xml")
        # The shared strings are read first, because the sheets refer to them.
        shared_string_lengths: list[int] = []
        for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
            with archive.open(part) as stream:
                try:
                    _PartChecker(file, shared_string_lengths).parser.ParseFile(stream)
                except expat.ExpatError:
                    if part.filename.lower().endswith(".xml"):
                        raise
                # Reading to the end makes zipfile verify that the declared size is true.
                while stream.read(2**20):
                    pass


class _PartChecker:
    """Checks one XML part: the size of its grid, and the total length of its shared strings.

    Calamine copies a shared string into each cell that uses it, so each use is counted.
    """

    def __init__(self, file: InputFile, shared_string_lengths: list[int]) -> None:
        self._file = file
        self._shared_string_lengths = shared_string_lengths
        self._tag = ""
        self._is_shared_string_cell = False
        self._row = self._column = 0
        self._row_count = self._column_count = 0
        self._characters = 0
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._on_start
        self.parser.CharacterDataHandler = self._on_text
        self.parser.EntityDeclHandler = self._refuse_entity

    def _on_start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag = tag.rpartition(":")[2]
        if tag == "si":  # A shared string.
            self._shared_string_lengths.append(0)
        elif tag == "row":
            number = attributes.get("r", "")
            self._row = int(number) if number.isdecimal() else self._row + 1
            self._column = 0
        elif tag == "c":  # A cell. If it has no address, it follows the previous cell.
            self._is_shared_string_cell = attributes.get("t") == "s"
            self._column += 1
            if address := _CELL_ADDRESS.fullmatch(attributes.get("r", "")):
                self._row = int(address["row"])
                self._column = 0
                for letter in address["column"].upper():
                    self._column = self._column * 26 + ord(letter) - ord("A") + 1
        elif tag in ("v", "is"):  # A value. A cell that has only formatting uses no memory.
            self._row_count = max(self._row_count, self._row)
            self._column_count = max(self._column_count, self._column)
            if self._row_count * self._column_count > limits.MAX_SHEET_CELLS:
                raise self._file.error(
                    f"a sheet of {self._row_count:,} rows and {self._column_count:,} columns is "
                    f"over the limit of {limits.MAX_SHEET_CELLS:,} cells; delete the cells "
                    "outside the table, or save the sheet as CSV"
                )

    def _on_text(self, text: str) -> None:
        lengths = self._shared_string_lengths
        if self._tag == "t" and lengths and not self._row:
            lengths[-1] += len(text)
        elif (
            self._tag == "v" and self._is_shared_string_cell and text.isdecimal() and len(text) < 10
        ):
            if (index := int(text)) < len(lengths):
                self._characters += lengths[index]
            self._file.check_size(self._characters, limits.MAX_WORKBOOK_BYTES)

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        raise self._file.error(f"it has the entity {name!r}, and entities are never expanded")
