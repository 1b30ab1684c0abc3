"""Divides the files of an import into parts, which are read one after another."""

from collections.abc import Sequence
from typing import NamedTuple

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data.archive import extract_if_archive
from mtcore.data.corpus import ProgressCallback
from mtcore.data.import_options import FormatName, ImportOptions
from mtcore.data.input_file import InputFile
from mtcore.data.notes import list_names
from mtcore.data.readers.column_content import are_translations
from mtcore.data.readers.grouping import group_files
from mtcore.data.readers.registry import detect_format

_SAMPLE_LINES = 20


class ImportPart(NamedTuple):
    """One file, or files that are read side by side."""

    files: list[InputFile]
    format: FormatName

    @property
    def name(self) -> str:
        return self.files[0].name


def aligned_part(
    files: Sequence[InputFile],
    options: ImportOptions,
    notes: list[str],
    progress: ProgressCallback | None,
) -> ImportPart:
    """The files side by side. Each may be the only file of an archive."""
    inputs = []
    for file in files:
        first, *others = extract_if_archive(file, notes, progress)
        if others:
            raise file.error(
                f"the archive holds several files, such as {first.name} and {others[0].name}, "
                "so it cannot be aligned with another file; put all the files in one archive"
            )
        inputs.append(first)
    return ImportPart(inputs, detect_format(inputs, options))


def consecutive_parts(
    files: Sequence[InputFile],
    direction: Direction,
    options: ImportOptions,
    notes: list[str],
    progress: ProgressCallback | None,
) -> list[ImportPart]:
    """A part for each file, also inside archives. Files that belong together share a part."""
    inputs = [member for file in files for member in extract_if_archive(file, notes, progress)]
    groups, other_languages = group_files(inputs, direction, options)
    if other_languages:
        names = list_names([file.name for file in other_languages])
        notes.append(f"These files are in other languages, so they were not read: {names}.")
    parts = [ImportPart(group, detect_format(group, options)) for group in groups]
    texts = [part.files for part in parts if part.format == "text"]
    if joined := [" + ".join(file.name for file in group) for group in texts if len(group) > 1]:
        notes.append(f"These files were aligned line by line: {list_names(joined)}.")
    if len(lone_texts := [file for file, *others in texts if not others]) > 1:
        _check_one_language(lone_texts, direction)
    return parts


def _check_one_language(files: Sequence[InputFile], direction: Direction) -> None:
    """Sources followed by their own translations would be one wrong dataset of sources."""
    samples = [(file, file.head().splitlines()[:_SAMPLE_LINES]) for file in files]
    sources = [file for file, lines in samples if are_translations(lines, *direction[::-1])]
    targets = [file for file, lines in samples if are_translations(lines, *direction)]
    if sources and targets:
        source, target = direction
        raise InputError(
            f"{sources[0].name} seems to be in {source} and {targets[0].name} in {target}; to "
            "align them, give the translations as the target file, or use names such as "
            f"corpus.{source} and corpus.{target}"
        )
