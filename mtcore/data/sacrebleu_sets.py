"""Finds sacreBLEU's test sets by name. sacreBLEU downloads each one into its own cache folder."""

from http.client import HTTPException
from pathlib import Path
from typing import Any

from sacrebleu.dataset import DATASETS
from sacrebleu.utils import get_md5sum

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, same_language


def sacrebleu_names(direction: Direction | None = None) -> list[str]:
    """The names of the test sets that have `direction`, or of all test sets."""
    return sorted(name for name in DATASETS if not direction or _language_pair(name, direction))


def sacrebleu_files(name: str, direction: Direction) -> list[Path]:
    """The source file, then the references that sacreBLEU scores against, for `import_corpus`."""
    if name not in DATASETS:
        known = ", ".join(sacrebleu_names(direction)) or "none"
        raise InputError(f"sacreBLEU has no test set {name!r}; for these languages it has {known}")
    dataset = DATASETS[name]
    pair = _language_pair(name, direction)
    if not pair:
        raise InputError(
            f"{name} has no {'-'.join(direction)}; it has only {', '.join(dataset.langpairs)}"
        )
    try:
        return [Path(dataset.get_source_file(pair)), *map(Path, dataset.get_reference_files(pair))]
    except (OSError, HTTPException) as error:
        _delete_damaged_downloads(dataset)
        raise InputError(f"sacreBLEU could not download {name}: {error}") from error
    except SystemExit as error:  # sacreBLEU exits on a bad checksum or certificate.
        _delete_damaged_downloads(dataset)
        raise InputError(f"sacreBLEU could not verify its download of {name}") from error


def _delete_damaged_downloads(dataset: Any) -> None:
    """sacreBLEU never downloads a file that it has, so a damaged one would fail every later try."""
    for url, checksum in zip(dataset.data, dataset.md5 or (), strict=False):
        path = Path(dataset._rawdir, dataset._get_tarball_filename(url))
        if checksum and path.exists() and get_md5sum(path) != checksum:
            path.unlink()


def _language_pair(name: str, direction: Direction) -> str | None:
    """The test set's name for the direction. A pair with the requested regions is preferred."""
    matches = []
    for pair in DATASETS[name].langpairs:
        codes = pair.split("-")
        if len(codes) == 2 and all(map(same_language, direction, codes)):
            matches.append(pair)
    exact = "-".join(code.replace("-", "_") for code in direction)
    return exact if exact in matches else next(iter(matches), None)
