"""Works out what a tuned model was trained on, if its folder has no record of that.

Format 1 saved no record. But the model's lineage has the digest of each training dataset, and the
folder of a run has its spec, from which its choice of rows can be made again.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from mtcore.config.base import Spec
from mtcore.config.local_resolver import LocalResolver
from mtcore.config.pins import CorpusPin, Pins
from mtcore.config.training import TrainingSpec
from mtcore.config.upgrades import upgrade_launch
from mtcore.core.errors import InputError
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetUse
from mtcore.data.leakage import corpus_hashes
from mtcore.data.source_record import EMPTY_RECORD, SourceRecord
from mtcore.export.lineage import LINEAGE_FILE, Lineage
from mtcore.methods import parse_spec
from mtcore.metrics.comet_base import ANNOTATOR_FILE
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.context import RunContext
from mtcore.run.datasets import Datasets
from mtcore.runtime import hub


class _EarlierRun(NamedTuple):
    version: int
    spec: Spec
    pins: Pins

    @property
    def training_digests(self) -> list[str]:
        return Datasets(self.spec, self.pins).training_digests


def recover_record(run: RunContext[Spec], model: hub.ModelPin) -> SourceRecord:
    """The record is empty for a model that Errata did not tune."""
    finder = _CorpusFinder(run)
    launches, oldest_model = _follow_run_folders(model)
    if LINEAGE_FILE in model.files:
        digests_by_run = _digests_in_lineage(model)
    else:  # An annotator has no lineage file, so nothing is known about a deleted run.
        digests_by_run = [launch.training_digests for launch in launches]
        digests_by_run += [[]] * (ANNOTATOR_FILE in oldest_model.files)
    record = EMPTY_RECORD
    for digests, launch in zip_longest(digests_by_run, launches[: len(digests_by_run)]):
        is_same_run = launch and launch.training_digests == digests
        from_launch = _from_launch(launch, finder) if is_same_run else None
        record |= from_launch or _from_digests(digests, finder)
    return record


def _digests_in_lineage(model: hub.ModelPin) -> list[list[str]]:
    """The digests of each run's training data, newest run first."""
    try:
        lineage = Lineage.model_validate(hub.read_config(model, LINEAGE_FILE))
    except ValidationError:  # another program's file of the same name
        return []
    return [training_run.data for training_run in reversed(lineage.runs)]


def _follow_run_folders(model: hub.ModelPin) -> tuple[list[_EarlierRun], hub.ModelPin]:
    """The runs whose folders still exist, newest first, and the model that the last one tuned."""
    launches = []
    visited: set[Path] = set()  # a folder that was renamed can appear to be its own ancestor
    while model.folder and model.folder not in visited and (launch := _read_launch(model.folder)):
        visited.add(model.folder)
        launches.append(launch)
        model = launch.pins.models[launch.spec.model_uses()["model"]]
    return launches, model


def _read_launch(model_folder: Path) -> _EarlierRun | None:
    folder = RunFolder(model_folder.parent)
    if folder.model != model_folder:
        return None
    try:
        stored = json.loads(folder.launch.read_bytes())
        launch = upgrade_launch(stored)
        spec, pins = parse_spec(launch["spec"]), Pins.model_validate(launch["pins"])
    except (OSError, ValueError, KeyError, InputError):
        return None
    trains = any(use.role == "train" for use in spec.data_uses())
    return _EarlierRun(stored.get("version", 1), spec, pins) if trains else None


class _CorpusFinder:
    """Finds a corpus by its digest."""

    def __init__(self, run: RunContext[Spec]) -> None:
        self._run = run

    def by_digest(self, digest: str) -> Corpus | None:
        return _open(self._stored_paths.get(digest), digest)

    def of_run(self, earlier_run: _EarlierRun, use: DatasetUse) -> Corpus | None:
        pin = earlier_run.pins.corpora[use.field]
        if corpus := _open(pin.path, pin.digest) or self.by_digest(pin.digest):
            return corpus
        with suppress(InputError):  # On the command line, the file can be imported again.
            resolver = LocalResolver(self._run.cache, Reporter(lambda _: None))
            return _open(resolver.corpus(use.data, use.direction), pin.digest)
        return None

    @cached_property
    def _stored_paths(self) -> dict[str, Path]:
        """The corpora beside this run's own: a server's datasets, or the command line's cache."""
        paths = {}
        for folder in {pin.path.parent for pin in self._run.pins.corpora.values()}:
            for path in folder.glob("*.arrow"):
                with suppress(InputError):
                    paths[Corpus(path).digest] = path
        return paths


def _open(path: Path | None, digest: str) -> Corpus | None:
    with suppress(InputError):
        if path and (corpus := Corpus(path)).digest == digest:
            return corpus
    return None


def _from_launch(earlier_run: _EarlierRun, finder: _CorpusFinder) -> SourceRecord | None:
    """Returns None if any of the run's datasets is gone."""
    spec = earlier_run.spec
    corpora = {}
    for use in spec.data_uses():
        if (corpus := finder.of_run(earlier_run, use)) is None:
            return None
        corpora[use.field] = CorpusPin(path=corpus.path, digest=corpus.digest)
    datasets = Datasets(spec, Pins(corpora=corpora))
    # A later run's choice of rows also depended on the record that is missing.
    if earlier_run.version == 1 and isinstance(spec, TrainingSpec):
        test = [segment for use in datasets.uses("test") for segment in datasets.segments(use)]
        return datasets.choose_training_rows(spec, test, EMPTY_RECORD).source_record()
    training = _hashes(map(datasets.corpus, datasets.uses("train")))
    evaluation = _hashes(map(datasets.corpus, datasets.uses("test") + datasets.uses("dev")))
    return SourceRecord(np.setdiff1d(training, evaluation))


def _from_digests(digests: list[str], finder: _CorpusFinder) -> SourceRecord:
    """It is not known which rows the run left out, so every row counts as trained on."""
    corpora = list(filter(None, map(finder.by_digest, digests)))
    is_complete = 0 < len(digests) == len(corpora)
    return SourceRecord(np.unique(_hashes(corpora)), unknown_runs=int(not is_complete))


def _hashes(corpora: Iterable[Corpus]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.uint64), *map(corpus_hashes, corpora)])
