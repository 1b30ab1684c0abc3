"""Turns the files that a user has into a corpus."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, standardize
from mtcore.data import limits
from mtcore.data.archive import unpacked
from mtcore.data.corpus import CorpusWriter, Progress, side_file
from mtcore.data.import_options import ImportOptions
from mtcore.data.input_file import Upload
from mtcore.data.ratings import Rating
from mtcore.data.readers.base import Reading, TranslationUnit
from mtcore.data.readers.registry import FORMATS, format_of
from mtcore.data.skipped import SkippedWriter

_UNITS_PER_REPORT = 4096
_DEFAULTS = ImportOptions()


class ImportReport(BaseModel):
    segments: int
    skipped: dict[str, int]
    format: str
    notes: list[str] = []  # what the import assumed, for the user to see


def import_corpus(
    files: Sequence[Path],
    out: Path,
    direction: Direction,
    options: ImportOptions = _DEFAULTS,
    progress: Progress | None = None,
) -> ImportReport:
    """Write every usable segment of `files` to `out`, in file order.

    Several files are aligned plain text: the sources, then one file for each reference.
    Raises InputError, and then leaves nothing behind.
    """
    if not files:
        raise InputError("there is no file to import")
    try:
        direction = Direction(*map(standardize, direction))
    except ValueError as error:
        raise InputError(str(error)) from error
    out.parent.mkdir(parents=True, exist_ok=True)
    prefix = side_file(out, "import-").name
    with TemporaryDirectory(prefix=prefix, dir=out.parent) as folder, ExitStack() as stack:
        scratch = Path(folder)
        uploads = [
            unpacked(Upload(Path(file), scratch, options.encoding), progress) for file in files
        ]
        name = format_of(uploads, options)
        reading = Reading(uploads, direction, options)
        parallel = stack.enter_context(closing(_Draft(scratch / "parallel", direction, True)))
        monolingual = stack.enter_context(closing(_Draft(scratch / "sources", direction, False)))
        for count, unit in enumerate(stack.enter_context(closing(FORMATS[name].read(reading)))):
            parallel.add(unit)
            # Until a pair turns up, this may be a file of sources only.
            if not (parallel.segments or unit.rating):
                monolingual.add(unit)
            if progress and count % _UNITS_PER_REPORT == 0:
                progress(reading.file.done)
        draft = parallel if parallel.segments or parallel.saw_target else monolingual
        if not draft.segments:
            raise reading.file.error(_nothing_usable(draft.skipped.counts.items()))
        if progress:
            progress(1.0)
        draft.publish(out)
    if draft is monolingual and name != "text":
        reading.notes.append("The file has no translations, so the dataset holds sources only.")
    return ImportReport(
        segments=draft.segments, skipped=draft.skipped.counts, format=name, notes=reading.notes
    )


def _nothing_usable(skipped: Iterable[tuple[str, int]]) -> str:
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in skipped)
    return "there is no usable segment" + (f" (skipped for {reasons})" if reasons else "")


class _Draft:
    """A corpus in the making, with the units that it leaves out."""

    def __init__(self, path: Path, direction: Direction, parallel: bool) -> None:
        self.segments = 0
        self.saw_target = False
        self.skipped = SkippedWriter(path)
        self._path = path
        self._corpus = CorpusWriter(path, direction)
        self._parallel = parallel

    def add(self, unit: TranslationUnit) -> None:
        source = unit.source.strip()
        references = [text for text in map(str.strip, unit.references) if text]
        if (references or unit.rating) and not unit.skip:
            self.saw_target = True
        if reason := unit.skip or self._fault(source, references, unit.rating):
            self.skipped.add(unit.position, reason, source or " ".join(references))
        else:
            self._corpus.add(source, references, unit.rating)
            self.segments += 1

    def _fault(self, source: str, references: list[str], rating: Rating | None) -> str | None:
        if not source:
            return "no source" if references else "empty"
        if self._parallel and not references and (not rating or rating.is_post_edit):
            return "no target"
        texts = source, *references, rating.translation if rating else ""
        if max(map(len, texts)) > limits.MAX_SEGMENT_CHARACTERS:
            return f"over {limits.MAX_SEGMENT_CHARACTERS:,} characters"
        return None

    def publish(self, out: Path) -> None:
        self._corpus.finish()
        self.skipped.finish()
        side_file(out, "skipped").unlink(missing_ok=True)  # that of an earlier import
        if self.skipped.counts:
            side_file(self._path, "skipped").replace(side_file(out, "skipped"))
        self._path.replace(out)

    def close(self) -> None:
        self._corpus.discard()
        self.skipped.discard()
