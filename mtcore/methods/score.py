from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from mtcore.data.corpus import Corpus
from mtcore.data.skipped import SkippedUnits
from mtcore.data.uses import Data, DataUse
from mtcore.errors import InputError, SpecError
from mtcore.evaluation import evaluate, finish, test_sets
from mtcore.events import Finished
from mtcore.options import essential
from mtcore.scoring import Scoring
from mtcore.spec import ScoringSpec

Systems = Annotated[
    dict[Annotated[str, Field(min_length=1, max_length=200)], Data],
    Field(min_length=1, max_length=32),
    WithJsonSchema(
        {"type": "object", "additionalProperties": {"type": "integer"}, "x-choice": "systems"}
    ),
]


class ScoreSpec(ScoringSpec):
    """Score translations from elsewhere, so that runs can be compared with them."""

    title = "Score"
    method: Literal["score"] = "score"
    systems: Systems = essential()
    """Translations of the test set: a line for each of its segments, or beside their sources."""

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if len(self.test) != 1:
            raise SpecError({"test": "give the one test set that the systems translated"})
        return self

    def data_uses(self) -> Iterator[DataUse]:
        yield from super().data_uses()
        for name, data in self.systems.items():
            yield DataUse(f"systems.{name}", "system", data, self.direction)

    def check_data(self, corpora: Mapping[str, Corpus]) -> None:
        for name in self.systems:
            try:
                translations_of(corpora["test.0"], corpora[f"systems.{name}"])
            except InputError as error:
                raise SpecError({f"systems.{name}": str(error)}) from error

    def execute(self, run: Scoring) -> Finished:
        run.load_metrics()
        [test] = test_sets(run)
        sources, *systems = map(run.corpus, self.data_uses())
        for name, system in zip(self.systems, systems, strict=True):
            test.systems[name] = evaluate(run, test, name, translations_of(sources, system))
        count = f"{len(systems)} system{'s' * (len(systems) > 1)}"
        return finish(run, [test], verdict=f"Scored {count} on {len(sources):,} segments.")


def translations_of(test: Corpus, system: Corpus) -> list[str]:
    """An import skips an empty translation, which must count and must not shift the others."""
    skipped = SkippedUnits(system.path)
    if system.has_references:
        waiting: dict[str, list[str]] = {}
        for row in list(system)[::-1]:
            waiting.setdefault(row.source, []).append(row.references[0])
        texts = [(waiting.get(row.source) or [""]).pop() for row in test]
        if texts.count("") > len(skipped):
            raise InputError(
                f"it has no translation of segment {texts.index('') + 1} of the test set"
            )
        return texts
    lines, blank = (row.source for row in system), {unit.position for unit in skipped}
    count = len(system) + len(skipped)
    if count != len(test):
        raise InputError(
            f"it has {count:,} lines, and the test set has {len(test):,} segments; if the test set "
            "has gaps, or the last translation is empty, give the translations beside their sources"
        )
    return ["" if number in blank else next(lines) for number in range(1, count + 1)]
