"""Reads plain text with one segment per line: sources alone, or with aligned files."""

from collections.abc import Sequence
from itertools import zip_longest

from mtcore.core.errors import InputError
from mtcore.data.input_file import InputFile
from mtcore.data.ratings import Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.file_names import Role, parse_file_name


def read(context: ImportContext) -> UnitStream:
    """The files after the first are references, or a machine translation and its post-edit."""
    triple = _find_post_edit_files(context)
    if not triple:
        yield from _read_aligned(context, context.files)
        return
    source, machine, post_edit = (file.name for file in triple)
    context.notes.append(
        f"These are post-edits: {post_edit} corrects {machine}, a machine translation of {source}."
    )
    for unit in _read_aligned(context, triple):
        translation, *references = unit.references or [""]
        yield unit._replace(references=references, rating=Rating(translation=translation.strip()))


def _read_aligned(context: ImportContext, files: Sequence[InputFile]) -> UnitStream:
    rows = enumerate(zip_longest(*(file.lines() for file in files)), 1)
    # Blank lines are yielded only when text follows them, so files may end with any number.
    last_text_line = number = 0
    for number, lines in rows:
        if not any(line and not line.isspace() for line in lines):
            continue
        if None in lines:
            counts = [f"{file.name} has {sum(1 for _ in file.lines())}" for file in files]
            raise InputError(f"aligned files need the same number of lines: {', '.join(counts)}")
        for blank_line in range(last_text_line + 1, number):
            yield TranslationUnit(blank_line, "")
        last_text_line = number
        yield TranslationUnit(number, lines[0], lines[1:])
    context.trailing_blank_lines = number - last_text_line


def _find_post_edit_files(context: ImportContext) -> list[InputFile]:
    """The sources, the machine translations and their corrections, or nothing."""
    files = list(context.files)
    by_role: dict[Role | None, InputFile] = {
        parse_file_name(file.name, context.direction).role: file for file in files
    }
    if choice := context.options.machine_column:
        machine = [
            file
            for number, file in enumerate(files[1:], 2)
            if choice.strip().lower() in (str(number), file.name.lower(), file.suffix[1:])
        ]
        if len(files) != 3 or len(machine) != 1:
            raise InputError(
                "post-edits need three aligned files, with the sources first; set the machine "
                "column to the name or the number (2 or 3) of the file of machine translations"
            )
        return [files[0], *machine, *(file for file in files[1:] if file not in machine)]
    if len(files) != 3 or not {"machine", "post_edit"} <= by_role.keys():
        return []
    translations = [by_role["machine"], by_role["post_edit"]]
    return [*(file for file in files if file not in translations), *translations]
