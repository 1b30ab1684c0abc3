"""Imports a user's files as a corpus."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, standardize_language
from mtcore.data import limits
from mtcore.data.archive import extract_if_archive
from mtcore.data.corpus import CorpusWriter, ProgressCallback, side_file
from mtcore.data.import_options import ImportOptions
from mtcore.data.input_file import InputFile
from mtcore.data.readers.base import ImportContext, TranslationUnit
from mtcore.data.readers.registry import FORMATS, detect_format
from mtcore.data.skipped import SkippedUnitsWriter, skipped_units_path

_UNITS_PER_PROGRESS_CALL = 4096
_DEFAULT_OPTIONS = ImportOptions()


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
) -> ImportReport:
    """Writes every usable segment of `files` to `out`, in file order.

    Several files are read as aligned plain text: the sources, then one file for each reference.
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
        inputs = [
            extract_if_archive(InputFile(Path(file), temp_dir, options.encoding), progress)
            for file in files
        ]
        format_name = detect_format(inputs, options)
        context = ImportContext(inputs, direction, options)
        parallel = _CorpusBuilder(temp_dir / "parallel", direction, requires_target=True)
        stack.callback(parallel.close)
        monolingual = _CorpusBuilder(temp_dir / "sources", direction, requires_target=False)
        stack.callback(monolingual.close)
        units = stack.enter_context(closing(FORMATS[format_name].read(context)))
        for index, unit in enumerate(units):
            parallel.add(unit)
            # Until the first pair is found, the file may hold sources only.
            if not (parallel.segment_count or unit.rating):
                monolingual.add(unit)
            if progress and index % _UNITS_PER_PROGRESS_CALL == 0:
                progress(context.file.fraction_read)
        builder = parallel if parallel.segment_count or parallel.saw_target else monolingual
        if not builder.segment_count:
            raise context.file.error(_no_segments_message(builder.skipped.counts))
        if progress:
            progress(1.0)
        builder.save_as(out)
    if builder is monolingual and format_name != "text":
        context.notes.append("The file has no translations, so the dataset holds sources only.")
    return ImportReport(
        segments=builder.segment_count,
        skipped=builder.skipped.counts,
        format=format_name,
        notes=context.notes,
    )


def _no_segments_message(skipped: Mapping[str, int]) -> str:
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
    return "there is no usable segment" + (f" (skipped for {reasons})" if reasons else "")


class _CorpusBuilder:
    """Writes each unit either to a temporary corpus or to its list of skipped units."""

    def __init__(self, path: Path, direction: Direction, *, requires_target: bool) -> None:
        self.segment_count = 0
        self.saw_target = False
        self.skipped = SkippedUnitsWriter(path)
        self._path = path
        self._writer = CorpusWriter(path, direction)
        self._requires_target = requires_target

    def add(self, unit: TranslationUnit) -> None:
        source = unit.source.strip()
        references = [text for text in map(str.strip, unit.references) if text]
        if (references or unit.rating) and not unit.skip_reason:
            self.saw_target = True
        if reason := unit.skip_reason or self._skip_reason(source, references, unit):
            self.skipped.add(unit.position, reason, source or " ".join(references))
        else:
            self._writer.add(source, references, unit.rating)
            self.segment_count += 1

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

    def save_as(self, out: Path) -> None:
        self._writer.finish()
        self.skipped.finish()
        skipped_units_path(out).unlink(missing_ok=True)  # An earlier import may have left one.
        if self.skipped.counts:
            skipped_units_path(self._path).replace(skipped_units_path(out))
        self._path.replace(out)

    def close(self) -> None:
        self._writer.close()
        self.skipped.close()
