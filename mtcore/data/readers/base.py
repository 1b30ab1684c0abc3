"""The input and output types that all readers share."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions
from mtcore.data.input_file import InputFile
from mtcore.data.ratings import Rating


class TranslationUnit(NamedTuple):
    """A candidate for a segment. The importer trims it, and skips it if a side is missing."""

    position: int  # Its first line, or its row in a format without lines. Counted from 1.
    source: str
    references: Sequence[str] = ()
    skip_reason: str | None = None  # Set if the reader already knows that it must be skipped.
    rating: Rating | None = None
    no_target_reason: str | None = None  # Set if the reader left out a target that is unusable.


UnitStream = Generator[TranslationUnit, None, None]


@dataclass
class ImportContext:
    """The input of a reader. The reader adds each assumption that it makes to `notes`."""

    files: Sequence[InputFile]
    direction: Direction
    options: ImportOptions
    notes: list[str] = field(default_factory=list)
    sheet_label: str = ""  # While one of a workbook's several sheets is read, this names it.
    trailing_blank_lines: int = 0  # They are not units, but they may be empty translations.

    @property
    def file(self) -> InputFile:
        return self.files[0]
