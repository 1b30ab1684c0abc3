"""The options of a run that scores translations from other systems."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from mtcore.config.base import ScoringSpec
from mtcore.core.errors import InputError, SpecError
from mtcore.core.options import essential
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetRef, DatasetUse
from mtcore.data.skipped import SkippedUnits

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

    def check_data(self, corpora: Mapping[str, Corpus]) -> None:
        for name in self.systems:
            try:
                aligned_translations(corpora["test.0"], corpora[f"systems.{name}"])
            except InputError as error:
                raise SpecError({f"systems.{name}": str(error)}) from error


def aligned_translations(test: Corpus, system: Corpus) -> list[str]:
    """The system's translation of each test segment.

    An import skips empty translations. They are restored here, so that the rows stay aligned.
    """
    skipped = SkippedUnits(system.path)
    if system.has_references:
        by_source: dict[str, list[str]] = {}
        for row in list(system)[::-1]:
            by_source.setdefault(row.source, []).append(row.references[0])
        texts = [(by_source.get(row.source) or [""]).pop() for row in test]
        if texts.count("") > len(skipped):
            raise InputError(
                f"it has no translation of segment {texts.index('') + 1} of the test set"
            )
        return texts
    lines = (row.source for row in system)
    blank_lines = {unit.position for unit in skipped}
    count = len(system) + len(skipped)
    if count != len(test):
        raise InputError(
            f"it has {count:,} lines, and the test set has {len(test):,} segments; if the test set "
            "has gaps, or the last translation is empty, give the translations in a table "
            "with their sources"
        )
    return ["" if number in blank_lines else next(lines) for number in range(1, count + 1)]
