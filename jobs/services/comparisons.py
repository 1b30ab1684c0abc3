"""Gathers the systems of several runs on a test set that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from django.conf import settings
from pydantic import BaseModel, TypeAdapter

from jobs.models import Dataset, Run
from jobs.models.base import Status
from jobs.services.run_scores import scored_test_sets
from mtcore.analysis.comparison import (
    System,
    SystemResults,
    choose_verdict,
    comparability_warnings,
    compare_to_baseline,
)
from mtcore.analysis.glossary import TermUse, check_terms
from mtcore.analysis.system_stats import Profile
from mtcore.core.errors import InputError
from mtcore.core.languages import same_language
from mtcore.methods import parse_spec
from mtcore.metrics import METRICS
from mtcore.reporting.results import HELD_OUT, SegmentOutputs
from mtcore.runtime.cache import Cache

MAX_RUNS = 16
_MAX_TERMS = 20_000
_REGRESSIONS = 10
_PROFILES = TypeAdapter(dict[str, Profile])


class Regression(BaseModel):
    number: int
    metric: str
    """Of the segment's `gain`."""
    segment: SegmentOutputs


class Report(BaseModel):
    runs: list[int]
    test: Any
    tests: dict[str, str]
    """The test sets that the runs share: a name for each id."""
    segments: int
    verdict: str
    warnings: list[str]
    metric: str | None
    """What the verdict goes by."""
    systems: list[System]
    baseline: int
    focus: int
    """The system whose regressions are listed. Both are places in `systems`."""
    regressions: list[Regression]
    options: dict[str, list[Any]]
    """The options that differ, with a value for each run."""

    @property
    def test_name(self) -> str:
        return self.tests[str(self.test)]


@dataclass(frozen=True)
class RunSystem(SystemResults):
    run: Run
    test: int  # its test set's place in the run
    system: str

    def sentence_scores(self, metric: str) -> np.ndarray:
        row = self.run.test_summaries[self.test].systems.index(self.system)
        with np.load(self.run.folder.sentence_scores(self.test)) as scores:
            return scores[metric][row]

    def rows(self, numbers: Sequence[int]) -> dict[int, SegmentOutputs]:
        found = self.run.translations.filter(test=self.test, number__in=numbers)
        return {row.number: row.read_outputs() for row in found}

    def translations(self) -> Iterator[tuple[str, str]]:
        with self.run.folder.translations(self.test).open("rb") as lines:
            for row in map(SegmentOutputs.model_validate_json, lines):
                yield row.source, row.outputs[self.system].text


class SharedTest(NamedTuple):
    test: str  # the id of the chosen test set
    test_names: dict[str, str]  # by id, for every test set that the runs share
    systems: list[RunSystem]  # those that were scored on the chosen test set


def compare(
    runs: Sequence[Run],
    test: str = "",
    baseline: int | None = None,
    focus: int | None = None,
    glossary: Dataset | None = None,
) -> Report:
    """By default the first system is the baseline, and the focus is on its best rival."""
    test, tests, found = load_shared_test(runs, test)
    baseline = baseline or 0
    if max(baseline, focus or 0) >= len(found):
        raise InputError(f"there are only {len(found)} systems")
    systems = [compare_to_baseline(found[baseline], entry) for entry in found]
    metric, best, verdict = choose_verdict(systems, systems[baseline])
    focus = systems.index(best) if focus is None else focus
    if glossary:
        for system, entry in zip(systems, found, strict=True):
            system.terms = _terms(glossary, entry)
    return Report(
        runs=[run.pk for run in runs],
        test=int(test) if test.isdecimal() else test,
        tests=tests,
        segments=sum(bucket.segments for bucket in systems[0].by_length.values()),
        verdict=verdict,
        warnings=comparability_warnings(found),
        metric=metric,
        systems=systems,
        baseline=baseline,
        focus=focus,
        regressions=_regressions(found[baseline], found[focus], metric) if metric else [],
        options=_differences([run.spec for run in runs]),
    )


def load_shared_test(runs: Sequence[Run], test: str = "") -> SharedTest:
    """The systems of these runs on one test set. Default: the first test set that they share."""
    tests = _shared_tests(runs)
    test = test or next(iter(tests))
    if test not in tests:
        raise InputError(f"these runs do not all have the test set {test}")
    return SharedTest(test, tests, _systems(runs, test))


def _shared_tests(runs: Sequence[Run]) -> dict[str, str]:
    if not 0 < len(runs) <= MAX_RUNS:
        raise InputError(f"choose from 1 to {MAX_RUNS} runs")
    for run in runs:
        if run.status != Status.SUCCEEDED:
            raise InputError(f"the run “{run}” has not succeeded, so it has no scores")
        if not run.model_kind.translates:
            raise InputError(f"the run “{run}” trained an annotator, and has no translations")
    each = [{str(test.summary.test): test.name for test in scored_test_sets(run)} for run in runs]
    shared = {
        key: name
        for key, name in each[0].items()
        if all(key in tests for tests in each) and (key != HELD_OUT or len(runs) == 1)
    }
    if not shared:
        raise InputError(
            "these runs have no test set in common; a Translate run can score any model on one"
        )
    return shared


def _systems(runs: Sequence[Run], test: str) -> list[RunSystem]:
    """A base model shows once, even if it is the tuned model of an earlier run."""
    found: list[RunSystem] = []
    for run in runs:
        [(index, summary)] = (
            (index, summary)
            for index, summary in enumerate(run.test_summaries)
            if str(summary.test) == test
        )
        profiles = _PROFILES.validate_json(run.folder.profiles(index).read_bytes())
        for system, profile in profiles.items():
            results = {
                result.metric: result
                for result in run.results
                if (str(result.test), result.system) == (test, system)
            }
            is_start = system == "base" and run.has_model
            if is_start and any(
                other.profile.digest == profile.digest and results.keys() <= other.results.keys()
                for other in found
            ):
                continue
            name = run.name if "model" in run.spec else system
            name = f"Base: {run.spec['model']}" if is_start else name
            name += f" (run {run.pk})" * any(other.name == name for other in found)
            by = summary.span_metric
            trained_on = by is not None and not is_start and parse_spec(run.spec).optimises(by)
            by = f"{by} {summary.span_model}" if summary.span_model else by
            found.append(RunSystem(name, results, profile, by, trained_on, run, index, system))
    return found


def _regressions(baseline: RunSystem, other: RunSystem, metric: str) -> list[Regression]:
    # BLEU is too coarse on one sentence to sort by.
    shared = baseline.results.keys() & other.results.keys()
    metric = "chrf" if metric == "bleu" and "chrf" in shared else metric
    gains = METRICS[metric].gain(baseline.sentence_scores(metric), other.sentence_scores(metric))
    numbers = [int(row) + 1 for row in np.argsort(gains)[:_REGRESSIONS] if gains[row] < 0]
    sides = [(side, side.rows(numbers)) for side in (baseline, other)]
    return [
        Regression(
            number=number,
            metric=metric,
            segment=SegmentOutputs.from_segment(
                sides[0][1][number].segment,
                outputs={side.name: rows[number].outputs[side.system] for side, rows in sides},
                gain=gains[number - 1],
            ),
        )
        for number in numbers
    ]


def _terms(glossary: Dataset, entry: RunSystem) -> TermUse:
    first = entry.rows([1])[1].segment
    fits = glossary.has_references and all(map(same_language, glossary.direction, first.direction))
    if not fits or glossary.segments > _MAX_TERMS:
        raise InputError(
            f"a glossary is a dataset of at most {_MAX_TERMS:,} terms with their translations, "
            f"{' → '.join(first.direction)}"
        )
    corpus, store = glossary.corpus(), Cache(settings.ERRATA_HOME / "cache")
    inputs = ["terms", corpus.digest, str(entry.run.folder.root), entry.test, entry.profile.digest]
    return store.get_or_compute(
        inputs, TermUse, partial(check_terms, corpus, entry.translations())
    )[0]


def _differences(specs: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """An option that only some of the methods have is no difference in itself."""

    def flat(options: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in options.items():
            if isinstance(value, dict) and name not in ("systems", "utility"):
                yield from flat(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    each = [dict(flat(spec)) for spec in specs]
    return {
        name: [options.get(name) for options in each]
        for name in dict.fromkeys(name for options in each for name in options)
        if len({repr(options[name]) for options in each if name in options}) > 1
    }
