"""The options of a run that scores translations from other systems."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from mtcore.config.base import ScoringSpec
from mtcore.core.errors import InputError, SpecError
from mtcore.core.options import essential
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetRef, DatasetUse
from mtcore.data.system_output import align_translations

Systems = Annotated[
    dict[Annotated[str, Field(min_length=1, max_length=200)], DatasetRef],
    Field(min_length=1, max_length=32),
    WithJsonSchema(
        {"type": "object", "additionalProperties": {"type": "integer"}, "x-choice": "systems"}
    ),
]


class ScoreSpec(ScoringSpec):
    """Score translations from other systems, so that runs can be compared with them."""

    title = "Score"
    method: Literal["score"] = "score"
    systems: Systems = essential()
    """Each system's translations of the test set: one line for each test segment, or a table of
    sources and translations."""

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if len(self.test) != 1:
            raise SpecError({"test": "give the one test set that the systems translated"})
        return self

    def data_uses(self) -> Iterator[DatasetUse]:
        yield from super().data_uses()
        for name, data in self.systems.items():
            yield DatasetUse(f"systems.{name}", "system", data, self.direction)

    def check_data(self, corpora: Mapping[str, Corpus], labels: Mapping[str, str]) -> None:
        for name in self.systems:
            try:
                align_translations(corpora["test.0"], corpora[f"systems.{name}"])
            except InputError as error:
                raise SpecError({f"systems.{name}": str(error)}) from error
