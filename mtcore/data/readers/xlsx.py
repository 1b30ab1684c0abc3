"""Reads Excel workbooks."""

import datetime
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from xml.parsers import expat

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mtcore.data import limits
from mtcore.data.import_options import AmbiguousColumnsError
from mtcore.data.input_file import InputFile
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.columns import make_preview
from mtcore.data.readers.headers import match_header
from mtcore.data.readers.table import SAMPLE_ROWS, Row, non_empty_rows, read_table
from mtcore.data.readers.xlsx_limits import check_workbook_limits

# For a damaged file, zipfile and expat raise many built-in errors as well as their own.
_DAMAGED_FILE_ERRORS = (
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


def read(context: ImportContext) -> UnitStream:
    file = context.file
    with file.seekable_path(limits.MAX_WORKBOOK_BYTES) as path:
        try:
            check_workbook_limits(file, path)
            with path.open("rb") as stream:
                sheet = _choose_sheet(context, CalamineWorkbook.from_filelike(stream))
        except _DAMAGED_FILE_ERRORS as error:
            raise file.error(f"this is not a readable xlsx workbook ({error})") from error
    if sheet:
        yield from read_table(context, _read_rows(file, sheet))


def _choose_sheet(context: ImportContext, workbook: CalamineWorkbook) -> CalamineSheet | None:
    """The sheet that the user named, or the only one with cells, or the only one with a header."""
    requested = context.options.sheet
    if requested in workbook.sheet_names:
        return _load_sheet(workbook, requested)
    samples = {}
    for sheet in workbook.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
            rows = non_empty_rows(_read_rows(context.file, _load_sheet(workbook, sheet.name)))
            if sample := [cells for _, cells in islice(rows, SAMPLE_ROWS)]:
                samples[sheet.name] = sample
    if not samples:
        return None
    sheets_with_header = [
        name
        for name, sample in samples.items()
        if any(match_header(cells, context.direction).has_both_sides for cells in sample)
    ]
    name, *other_candidates = sheets_with_header or samples
    if requested or other_candidates:
        problem = "several sheets could hold the data"
        if requested:
            problem = f"no sheet is called {requested!r}"
        preview = make_preview([], samples[name])
        preview.sheets = list(samples)
        message = f"{context.file.name}: {problem}; choose one of {', '.join(samples)}"
        raise AmbiguousColumnsError(message, preview)
    if len(samples) > 1:
        context.notes.append(
            f"The sheet {name!r} was read, because only it has source and target columns."
        )
    return _load_sheet(workbook, name)


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _read_rows(file: InputFile, sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None or sheet.end is None:
        return
    _, first_column = sheet.start
    last_row, _ = sheet.end
    # Calamine drops empty columns on the left. They are restored, so that column 1 is column A.
    margin = [""] * first_column
    for number, values in enumerate(sheet.iter_rows(), 1):
        file.fraction_read = number / (last_row + 1)
        yield number, margin + [_cell_text(value) for value in values]


def _cell_text(value: object) -> str:
    """A number, date or boolean is written in its simplest form, without the cell's format."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
