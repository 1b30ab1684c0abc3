"""Looks up a spec's names on the command line, where data and models are paths."""

import hashlib
from pathlib import Path

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.core.segments import SEVERITY_MAPS, SeverityMap
from mtcore.data.dataset_ref import DataFiles, DatasetRef, ref_name
from mtcore.data.import_options import ImportOptions
from mtcore.data.importer import ImportReport, import_corpus
from mtcore.data.sacrebleu_sets import sacrebleu_files
from mtcore.reporting.reporter import Reporter
from mtcore.runtime.cache import Cache


class LocalResolver:
    def __init__(self, cache: Cache, reporter: Reporter) -> None:
        self._cache, self._reporter = cache, reporter

    def corpus(self, data: DatasetRef, direction: Direction) -> Path:
        if isinstance(data, int):
            raise InputError("a dataset id works only on the server; give the path of a file")
        options: ImportOptions
        if isinstance(data, DataFiles):
            names, options = data.files, data
        else:
            names, options = [data] if isinstance(data, str) else data, ImportOptions()
        files = [file for name in names for file in _resolve_files(name, direction)]

        key = ["corpus", list(map(_fingerprint, files)), direction, options]
        path = self._cache.path(key, ".arrow")
        report, _ = self._cache.get_or_compute(
            key, ImportReport, lambda: import_corpus(files, path, direction, options)
        )
        skipped = [f"Skipped {count:,} for {reason}." for reason, count in report.skipped.items()]
        self._reporter.info(
            " ".join([f"{files[0].name}: {report.segments:,} segments.", *skipped, *report.notes])
        )
        return path

    def dataset_name(self, data: DatasetRef) -> str:
        return ref_name(data)

    def severity_map(self, name: str) -> SeverityMap:
        if name in SEVERITY_MAPS:
            return SEVERITY_MAPS[name]
        try:
            return SeverityMap.model_validate_json(Path(name).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name!r} is not one of {', '.join(SEVERITY_MAPS)}, "
                "nor a JSON file with the numbers correct, minor, major and critical"
            ) from error

    def model_folder(self, name: str) -> Path | None:
        folder = Path(name).expanduser()
        if folder.is_dir():
            return folder.resolve()
        if name.startswith(("/", ".", "~")):
            raise InputError(f"there is no folder {name}")
        return None


def _resolve_files(name: str, direction: Direction) -> list[Path]:
    if name.startswith("sacrebleu:"):
        return sacrebleu_files(name.removeprefix("sacrebleu:"), direction)
    return [Path(name).expanduser()]


def _fingerprint(file: Path) -> tuple[str, str]:
    try:
        with file.open("rb") as stream:
            return file.name, hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from error
