"""Reads Excel workbooks."""

import copy
import datetime
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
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
from mtcore.data.notes import combine_notes, list_names
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.column_content import Sample
from mtcore.data.readers.sheets import choose_sheets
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
    """Reads the sheet that the user named, or else every sheet that holds data, in order."""
    file = context.file
    with file.seekable_path(limits.MAX_WORKBOOK_BYTES) as path, _refuse_damage(file):
        check_workbook_limits(file, path)
        with path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
    samples = {}
    if context.options.sheet in workbook.sheet_names:
        names = [context.options.sheet]
    else:
        samples = _sample_sheets(file, workbook)
        names = choose_sheets(context, samples) if samples else []
    try:
        if len(names) == 1:
            yield from read_table(context, _read_rows(file, _load_sheet(file, workbook, names[0])))
        elif names:
            yield from _read_sheets(context, workbook, names)
    except AmbiguousColumnsError as error:
        error.preview.sheets = list(samples) if len(samples) > 1 else []
        raise


def _read_sheets(
    context: ImportContext, workbook: CalamineWorkbook, names: list[str]
) -> UnitStream:
    notes = []
    for index, name in enumerate(names):
        sheet_file = copy.copy(context.file)
        sheet_file.name = context.sheet_label = f"{context.file.name}, sheet {name}"
        sheet_context = replace(context, files=[sheet_file], notes=[])
        rows = _read_rows(sheet_file, _load_sheet(sheet_file, workbook, name))
        for unit in read_table(sheet_context, rows):
            context.file.fraction_read = (index + sheet_file.fraction_read) / len(names)
            yield unit
        notes.append((name, sheet_context.notes))
    context.notes += [f"These sheets were read: {list_names(names)}.", *combine_notes(notes)]


def _sample_sheets(file: InputFile, workbook: CalamineWorkbook) -> dict[str, Sample]:
    samples: dict[str, Sample] = {}
    for sheet in workbook.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
            rows = non_empty_rows(_read_rows(file, _load_sheet(file, workbook, sheet.name)))
            if sample := [cells for _, cells in islice(rows, SAMPLE_ROWS)]:
                samples[sheet.name] = sample
    return samples


@contextmanager
def _refuse_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except _DAMAGED_FILE_ERRORS as error:
        raise file.error(f"this is not a readable xlsx workbook ({error})") from error


def _load_sheet(file: InputFile, workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    with _refuse_damage(file):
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
