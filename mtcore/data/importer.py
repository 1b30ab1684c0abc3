"""Imports a user's files as a corpus."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, standardize_language
from mtcore.data import limits
from mtcore.data.corpus import CorpusWriter, ProgressCallback, side_file, sub_progress
from mtcore.data.import_options import AmbiguousColumnsError, ImportOptions
from mtcore.data.import_parts import ImportPart, aligned_part, consecutive_parts
from mtcore.data.input_file import InputFile
from mtcore.data.notes import combine_notes, list_names
from mtcore.data.readers.base import ImportContext, TranslationUnit
from mtcore.data.readers.registry import FORMATS
from mtcore.data.skipped import EMPTY_REASONS, Gap, SkippedUnitsWriter, skipped_units_path

_UNITS_PER_PROGRESS_CALL = 4096
_DEFAULT_OPTIONS = ImportOptions()
# By `Rating.is_post_edit`, or None if a row has no rating.
_ROW_TYPES = {None: "plain pairs", True: "post-edits", False: "ratings"}


class ImportReport(BaseModel):
    segments: int
    skipped: dict[str, int]
    format: str
    notes: list[str] = []  # The assumptions that the import made, to show to the user.


def import_corpus(
    files: Sequence[Path],
    out: Path,
    direction: Direction,
    options: ImportOptions = _DEFAULT_OPTIONS,
    progress: ProgressCallback | None = None,
    *,
    aligned: bool = True,
) -> ImportReport:
    """Writes every usable segment of `files` to `out`, in file order.

    Aligned files are read side by side: the sources, then one file for each reference. Otherwise
    they are read one after another, as the files inside one archive always are.
    On bad input it raises InputError and leaves no files behind.
    """
    if not files:
        raise InputError("there is no file to import")
    try:
        direction = Direction(*map(standardize_language, direction))
    except ValueError as error:
        raise InputError(str(error)) from error
    out.parent.mkdir(parents=True, exist_ok=True)
    prefix = side_file(out, "import-").name
    with ExitStack() as stack:
        temp_dir = Path(stack.enter_context(TemporaryDirectory(prefix=prefix, dir=out.parent)))
        inputs = [InputFile(Path(file), temp_dir, options.encoding) for file in files]
        notes: list[str] = []
        if aligned and len(inputs) > 1:
            parts = [aligned_part(inputs, options, notes, progress)]
        else:
            parts = consecutive_parts(inputs, direction, options, notes, progress)
        parallel = _CorpusBuilder(temp_dir / "parallel", direction, requires_target=True)
        stack.callback(parallel.close)
        monolingual = _CorpusBuilder(temp_dir / "sources", direction, requires_target=False)
        stack.callback(monolingual.close)
        notes += _read_parts(parts, direction, options, parallel, monolingual, progress)
        builder = parallel if parallel.segment_count or parallel.saw_target else monolingual
        if not builder.segment_count:
            names = list_names([part.name for part in parts])
            raise InputError(f"{names}: {_no_segments_message(builder.skipped.counts)}")
        if progress:
            progress(1.0)
        formats = list(dict.fromkeys(part.format for part in parts))
        builder.save_as(out, is_plain_text=formats == ["text"])
    if builder is monolingual and formats != ["text"]:
        notes.append("The file has no translations, so the dataset holds sources only.")
    if unused := [part.name for part in parts if part.files[0] not in builder.used_files]:
        notes.append(f"Every unit of these files was skipped: {list_names(unused)}.")
    return ImportReport(
        segments=builder.segment_count,
        skipped=builder.skipped.counts,
        format=", ".join(formats),
        notes=notes,
    )


def _read_parts(
    parts: Sequence[ImportPart],
    direction: Direction,
    options: ImportOptions,
    parallel: "_CorpusBuilder",
    monolingual: "_CorpusBuilder",
    progress: ProgressCallback | None,
) -> list[str]:
    """Gives each unit to the builders, and returns the readers' notes."""
    notes = []
    total_bytes = sum(part.files[0].size for part in parts)
    end = 0.0
    for part in parts:
        context = ImportContext(part.files, direction, options)
        start, end = end, min(end + context.file.size / total_bytes, 1)
        part_progress = sub_progress(progress, start, end)
        for builder in (parallel, monolingual):
            builder.start_part(context, is_named=len(parts) > 1)
        try:
            with closing(FORMATS[part.format].read(context)) as units:
                for index, unit in enumerate(units):
                    parallel.add(unit)
                    # Until the first pair is found, the files may hold sources only.
                    if not (parallel.segment_count or unit.rating):
                        monolingual.add(unit)
                    if index % _UNITS_PER_PROGRESS_CALL == 0:
                        part_progress(context.file.fraction_read)
        except AmbiguousColumnsError as error:
            if len(parts) == 1 and not context.sheet_label:
                raise
            advice = "the choice applies to every table, so import any that differ separately"
            raise AmbiguousColumnsError(f"{error} ({advice})", error.preview) from error
        notes.append((part.name, context.notes))
    return combine_notes(notes)


def _no_segments_message(skipped: Mapping[str, int]) -> str:
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
    return "there is no usable segment" + (f" (skipped for {reasons})" if reasons else "")


class _CorpusBuilder:
    """Writes each unit either to a temporary corpus or to its list of skipped units."""

    _context: ImportContext

    def __init__(self, path: Path, direction: Direction, *, requires_target: bool) -> None:
        self.segment_count = 0
        self.saw_target = False
        self.skipped = SkippedUnitsWriter(path)
        self._path = path
        self._writer = CorpusWriter(path, direction)
        self._requires_target = requires_target
        self.used_files: set[InputFile] = set()  # Of each part that gave a row, the first file.
        self._part_name = ""
        self._row_type: bool | None = None  # A key of `_ROW_TYPES`.
        self._first_used_name = ""

    def start_part(self, context: ImportContext, *, is_named: bool) -> None:
        """If `is_named`, each skipped unit records the name of its file."""
        self._context = context
        self._part_name = context.file.name if is_named else ""

    def add(self, unit: TranslationUnit) -> None:
        source = unit.source.strip()
        references = [text for text in map(str.strip, unit.references) if text]
        if unit.rating or (references and not unit.skip_reason):
            self.saw_target = True
        if reason := unit.skip_reason or self._skip_reason(source, references, unit):
            origin = self._context.sheet_label or self._part_name
            is_empty = reason in EMPTY_REASONS or bool(unit.references and not references)
            gap = Gap(self.segment_count, reason, source or " ".join(references), is_empty)
            self.skipped.add(unit.position, gap, origin)
            return
        row_type = unit.rating.is_post_edit if unit.rating else None
        if not self.segment_count or row_type is not self._row_type:
            self._set_row_type(row_type)
        self._writer.add(source, references, unit.rating)
        self.used_files.add(self._context.files[0])
        self.segment_count += 1

    def _set_row_type(self, row_type: bool | None) -> None:
        name = self._context.sheet_label or self._context.file.name
        if self.segment_count:
            raise InputError(
                f"{name}: it has {_ROW_TYPES[row_type]}, but {self._first_used_name} starts with "
                f"{_ROW_TYPES[self._row_type]}; a dataset holds one type of rows, so import them "
                "separately"
            )
        self._row_type, self._first_used_name = row_type, name

    def _skip_reason(self, source: str, references: list[str], unit: TranslationUnit) -> str | None:
        rating = unit.rating
        if not source:
            return "no source" if references else "empty"
        if self._requires_target and not references and (not rating or rating.is_post_edit):
            return unit.no_target_reason or "no target"
        texts = (source, *references, rating.translation if rating else "")
        if max(map(len, texts)) > limits.MAX_SEGMENT_CHARACTERS:
            return f"over {limits.MAX_SEGMENT_CHARACTERS:,} characters"
        return None

    def save_as(self, out: Path, *, is_plain_text: bool) -> None:
        self._writer.finish()
        # The last file's blank lines could otherwise hide that an earlier file lost its own.
        blank_lines = 0 if self._part_name else self._context.trailing_blank_lines
        self.skipped.finish(is_plain_text=is_plain_text, trailing_blank_lines=blank_lines)
        skipped_units_path(out).unlink(missing_ok=True)  # An earlier import may have left one.
        may_lack_all_targets = not (self._requires_target or is_plain_text)
        if self.skipped.counts or blank_lines or may_lack_all_targets:
            skipped_units_path(self._path).replace(skipped_units_path(out))
        self._path.replace(out)

    def close(self) -> None:
        self._writer.close()
        self.skipped.close()
