"""Pins record what each name in a spec meant at launch, so later edits cannot change a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from mtcore.config.base import LineageOptions, Spec
from mtcore.core.errors import InputError, SpecError
from mtcore.core.languages import Direction, same_language
from mtcore.core.segments import SeverityMap
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetRef, dataset_labels
from mtcore.data.source_record import SOURCE_RECORD_FILE, SourceRecord
from mtcore.runtime import hub


class Resolver(Protocol):
    """Looks up names: the server in its database, the command line on disk.

    Each method raises InputError for a name that it does not know or allow.
    """

    def corpus(self, data: DatasetRef, direction: Direction) -> Path:
        """The imported corpus file."""

    def dataset_name(self, data: DatasetRef) -> str:
        """What the user calls the dataset. This method alone accepts unknown data."""

    def severity_map(self, name: str) -> SeverityMap: ...

    def model_folder(self, name: str) -> Path | None:
        """The folder of a local model, or None if the name is to be looked up on the hub."""


class CorpusPin(BaseModel):
    path: Path
    digest: str
    name: str = ""  # empty in format 1


class Pins(BaseModel):
    corpora: dict[str, CorpusPin] = {}  # by the field that names it, such as `test.0`
    models: dict[str, hub.ModelPin] = {}
    severity_maps: dict[str, SeverityMap] = {}


def pin(
    spec: Spec,
    resolver: Resolver,
    pinned_models: Mapping[str, hub.ModelPin] = {},
    by_content: bool = True,
) -> Pins:
    """Resolve every name, and raise SpecError with every problem that needs no model loaded.

    A sweep passes the models that it has pinned already. For `by_content`, see `hub.find_model`.
    """
    pins, corpora = Pins(), {}
    problems: dict[str, str] = {}
    uses = list(spec.data_uses())
    names = {use.field: resolver.dataset_name(use.data) for use in uses}
    labels = dataset_labels(uses, names)
    evaluation_data = [(use.data, use.direction) for use in uses if use.role != "train"]
    for use in uses:
        label = labels[use.field]
        with _collect_error(problems, use.field):
            if use.role == "train" and (use.data, use.direction) in evaluation_data:
                raise InputError(f"{label} is also a test or dev set; split it first")
            path = resolver.corpus(use.data, use.direction)
            corpus = corpora[use.field] = Corpus(path)
            is_target_only = use.role == "system" and not corpus.has_references
            if not is_target_only and not all(map(same_language, corpus.direction, use.direction)):
                actual, expected = (" → ".join(pair) for pair in (corpus.direction, use.direction))
                raise InputError(f"{label} is {actual}, but the run translates {expected}")
            if use.references_needed_by and not corpus.has_references:
                raise InputError(
                    f"{label} has sources only, and {use.references_needed_by} needs references"
                )
            pins.corpora[use.field] = CorpusPin(
                path=path, digest=corpus.digest, name=names[use.field]
            )
    if not problems:
        try:
            spec.check_data(corpora, labels)
        except SpecError as error:
            problems |= error.problems
    for field, name in spec.severity_map_uses().items():
        with _collect_error(problems, field):
            pins.severity_maps[name] = resolver.severity_map(name)
    for field, name in spec.model_uses().items():
        with _collect_error(problems, field):
            pins.models[name] = pinned_models.get(name) or hub.find_model(
                name, resolver.model_folder, by_content
            )
            spec.check_model(field, pins.models[name])
    if (
        isinstance(spec, LineageOptions)
        and spec.exclude_trained_sources
        and "model" not in problems
    ):
        model = pins.models[spec.model_uses()["model"]]
        problems = _find_trained_tests(spec, model, corpora, labels) | problems
    if problems:
        raise SpecError(problems)
    return pins


def _find_trained_tests(
    spec: Spec, model: hub.ModelPin, corpora: Mapping[str, Corpus], labels: Mapping[str, str]
) -> dict[str, str]:
    """If the record must be downloaded or recovered, the run makes this check when it starts."""
    problems: dict[str, str] = {}
    if model.folder and SOURCE_RECORD_FILE in model.files:
        with _collect_error(problems, "model"):
            record = SourceRecord.read(model.folder / SOURCE_RECORD_FILE)
            for use in spec.data_uses():
                if use.role == "test" and use.field in corpora:
                    with _collect_error(problems, use.field):
                        record.require_unseen_row(corpora[use.field], labels[use.field])
    return problems


@contextmanager
def _collect_error(problems: dict[str, str], field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems[field] = str(error)
