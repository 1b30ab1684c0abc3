"""Options that tell the importer what it cannot detect from a file."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from mtcore.core.errors import InputError
from mtcore.core.options import Options
from mtcore.core.validation import explain_pattern

FormatName = Literal[
    "text", "tsv", "csv", "xlsx", "jsonl", "keyed_json", "parquet",
    "tmx", "xliff", "tbx", "po", "mo", "wmt",
]  # fmt: skip

# These codecs are not character sets. They read escapes, which can spell half of a surrogate pair.
_ESCAPE_CODECS = {"idna", "punycode", "utf-7", "unicode-escape", "raw-unicode-escape"}


def validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not an encoding; give a name such as windows-1252") from None
    if codecs.lookup(name).name in _ESCAPE_CODECS:
        raise ValueError(f"the encoding {name!r} is not supported; save the text as UTF-8")
    return name


_Delimiter = Annotated[
    str,
    Field(pattern=r'^[^"\r\n]$'),
    explain_pattern("give one character, which is not a double quote or a line break"),
]


class ImportOptions(Options):
    format: FormatName | None = None
    """The file's format. Default: detected from the file's name."""

    source_column: str | None = None
    """The source column, by name or by number (the first is 1). Default: found from the header."""

    target_columns: tuple[str, ...] = ()
    """The reference columns. To import sources only, set the source column and leave this empty."""

    machine_column: str | None = None
    """For post-edits, the column (or aligned file) of the machine translations that were edited."""

    header: bool | None = None
    """Whether a table's first row names its columns. Default: yes, if the names are recognised."""

    header_row: Annotated[int, Field(ge=1)] | None = None
    """The number of the row that names the columns, if a title is above it. Default: detected."""

    sheet: str | None = None
    """The name of the only worksheet to read. Default: every sheet that holds translations."""

    delimiter: _Delimiter | None = None
    """The character between cells in a CSV file. Default: detected (comma, semicolon, tab or |)."""

    quoting: bool | None = None
    """Whether double quotes enclose cells, as in a spreadsheet's export. If not, they are text."""

    encoding: Annotated[str, AfterValidator(validate_encoding)] | None = None
    """The text encoding, such as windows-1252. Default: Unicode, or what the file declares."""


class Preview(BaseModel):
    """The first rows of a table, from which the user chooses the columns."""

    columns: list[str]
    """Values for `source_column` and `target_columns`: names, or numbers if there is no header."""
    rows: list[list[str]]
    row_numbers: list[int] = []
    """Values for `header_row`: the number of each of `rows`, if the file is a table."""
    header_row: int | None = None
    """The number of the row that was taken as the header."""
    sheets: list[str] = []
    """Values for `sheet`, if the workbook has several."""

    def numbered_rows(self) -> list[tuple[int | None, list[str]]]:
        numbers = iter(self.row_numbers)
        return [(next(numbers, None), row) for row in self.rows]


class OptionNeededError(InputError):
    """The same file may be imported with another option, or with other languages."""


class AmbiguousColumnsError(OptionNeededError):
    """The file can be read, but the user must choose the columns to import."""

    def __init__(self, message: str, preview: Preview) -> None:
        super().__init__(message)
        self.preview = preview
