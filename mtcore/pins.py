"""What the names in a spec meant at launch, so that later edits cannot rewrite a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from mtcore import hub
from mtcore.data.corpus import Corpus
from mtcore.data.uses import Data
from mtcore.errors import InputError, SpecError
from mtcore.languages import Direction, same_language
from mtcore.segments import SeverityMap
from mtcore.spec import Spec


class Resolver(Protocol):
    """Looks up names: the server in its database, the command line on disk.

    Each method raises InputError for a name that it does not know or allow.
    """

    def corpus(self, data: Data, direction: Direction) -> Path:
        """The imported corpus file."""

    def severity_map(self, name: str) -> SeverityMap: ...

    def model_folder(self, name: str) -> Path | None:
        """The folder of a local model, or None if the name is to be looked up on the hub."""


class CorpusPin(BaseModel):
    path: Path
    digest: str


class Pins(BaseModel):
    corpora: dict[str, CorpusPin] = {}  # by the field that names it, such as `test.0`
    models: dict[str, hub.ModelPin] = {}
    severity_maps: dict[str, SeverityMap] = {}


def pin(spec: Spec, resolver: Resolver, known: Mapping[str, hub.ModelPin] = {}) -> Pins:
    """Resolve every name, and raise SpecError for any fault that shows without loading a model.

    A sweep passes the models that it has pinned already.
    """
    pins, corpora = Pins(), {}
    for use in spec.data_uses():
        with _blame(use.field):
            path = resolver.corpus(use.data, use.direction)
            corpus = corpora[use.field] = Corpus(path)
            one_sided = use.role == "system" and not corpus.has_references
            if not one_sided and not all(map(same_language, corpus.direction, use.direction)):
                held, wanted = (" → ".join(d) for d in (corpus.direction, use.direction))
                raise InputError(f"this dataset is {held}, but the run translates {wanted}")
            if use.references_for and not corpus.has_references:
                raise InputError(
                    f"this data has sources only, and {use.references_for} needs references"
                )
            pins.corpora[use.field] = CorpusPin(path=path, digest=corpus.digest)
    spec.check_data(corpora)
    for field, name in spec.severity_map_uses().items():
        with _blame(field):
            pins.severity_maps[name] = resolver.severity_map(name)
    for field, name in spec.model_uses().items():
        with _blame(field):
            pins.models[name] = known.get(name) or hub.find_model(name, resolver.model_folder)
            spec.check_model(field, pins.models[name])
    return pins


@contextmanager
def _blame(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise SpecError({field: str(error)}) from error
