"""What a user can say about a file when it does not speak for itself."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from mtcore.core.errors import InputError
from mtcore.core.options import Options

FormatName = Literal[
    "text", "tsv", "csv", "xlsx", "jsonl", "parquet", "tmx", "xliff", "po", "mo", "wmt"
]


def known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not an encoding; use one such as windows-1252") from None
    return name


class ImportOptions(Options):
    format: FormatName | None = None
    """The file's format. By default its name tells."""

    source_column: str | None = None
    """The column of sources, by name or by number from 1. By default the header tells."""

    target_columns: tuple[str, ...] = ()
    """The columns of references. Choose a source column and none of these for sources only."""

    machine_column: str | None = None
    """For post-edits, the column of machine translations that the target column corrects."""

    header: bool | None = None
    """Whether a table's first row names its columns. By default, yes if the names are known."""

    sheet: str | None = None
    """The name of the worksheet to read, if a workbook has several."""

    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    """The character between the cells of a CSV file. By default a comma, semicolon, tab or bar."""

    quoting: bool | None = None
    """Whether double quotes wrap cells, as spreadsheets write them, or are part of the text."""

    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    """Such as windows-1252. Needed only if the file is not Unicode and does not say what it is."""


class Preview(BaseModel):
    """The top of a table, for a user to choose from."""

    columns: list[str]
    """Values for `source_column` and `target_columns`: names, or numbers if there is no header."""
    rows: list[list[str]]
    sheets: list[str] = []
    """Values for `sheet`, if that is yet to be chosen. The rows are then the first sheet's."""


class AmbiguousColumns(InputError):
    """The file can be read, but the user must say which of its columns to take."""

    def __init__(self, message: str, preview: Preview) -> None:
        super().__init__(message)
        self.preview = preview
