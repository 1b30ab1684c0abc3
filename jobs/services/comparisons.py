"""Compares the systems of several runs on a test set that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from django.conf import settings
from pydantic import BaseModel, TypeAdapter

from jobs.models import Dataset, Run
from jobs.models.base import Status
from jobs.services.run_scores import TestId, scored_test_sets
from mtcore.analysis.comparison import (
    System,
    SystemResults,
    choose_verdict,
    comparability_warnings,
    compare_to_baseline,
)
from mtcore.analysis.glossary import TermUse, check_terms
from mtcore.analysis.rescoring import Rescored, rescore
from mtcore.analysis.system_stats import ErrorRates, Profile, measure_error_rates
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, same_language
from mtcore.core.segments import Segment
from mtcore.methods import parse_spec
from mtcore.metrics import METRICS
from mtcore.reporting.results import HELD_OUT, Output, SegmentOutputs, TestSummary
from mtcore.runtime.cache import Cache

MAX_RUNS = 16
_MAX_TERMS = 20_000
_MAX_REGRESSIONS = 10
_PROFILES_ADAPTER = TypeAdapter(dict[str, Profile])


class Regression(BaseModel):
    """A segment on which a system scores worse than the baseline."""

    number: int
    metric: str
    """The metric that the segment's `gain` is measured in."""
    segment: SegmentOutputs


class Report(BaseModel):
    """A comparison of the systems of several runs on one test set."""

    runs: list[int]
    test: TestId
    tests: dict[str, str]
    """The test sets that the runs share: a name for each id."""
    segments: int
    verdict: str
    warnings: list[str]
    metric: str | None
    """The metric that the verdict is based on."""
    systems: list[System]
    baseline: int
    """The index in `systems` of the baseline."""
    focus: int
    """The index in `systems` of the system whose regressions are listed."""
    regressions: list[Regression]
    options: dict[str, list[object]]
    """The options that differ, with a value for each run."""

    @property
    def test_name(self) -> str:
        return self.tests[str(self.test)]


@dataclass(frozen=True)
class RunSystem(SystemResults):
    """One system's results on one test set, and access to its files in the run's folder."""

    run: Run
    test_index: int  # in the run's summary
    name_in_run: str  # such as "base" or "tuned"
    # The segments that are compared: their numbers in the test set, and their rows in the files.
    numbers: np.ndarray
    file_rows: np.ndarray

    @property
    def summary(self) -> TestSummary:
        return self.run.test_summaries[self.test_index]

    @property
    def direction(self) -> Direction:
        [row] = self.rows(self.numbers[:1].tolist()).values()
        return row.segment.direction

    def sentence_scores(self, metric: str) -> np.ndarray:
        row = self.summary.systems.index(self.name_in_run)
        with np.load(self.run.folder.sentence_scores(self.test_index)) as scores:
            return scores[metric][row][self.file_rows]

    def rows(self, numbers: Sequence[int]) -> dict[int, SegmentOutputs]:
        """Read the segments that have these numbers, which count from 1."""
        rows = self.run.translations.filter(test=self.test_index, number__in=numbers)
        return {row.number: row.read_outputs() for row in rows}

    def translations(self) -> Iterator[tuple[str, str]]:
        """Yield the source and this system's translation of each segment."""
        return ((segment.source, output.text) for segment, output in self.outputs())

    def outputs(self) -> Iterator[tuple[Segment, Output]]:
        wanted = set(self.file_rows.tolist())
        with self.run.folder.translations(self.test_index).open("rb") as lines:
            for index, line in enumerate(lines):
                if index in wanted:
                    row = SegmentOutputs.model_validate_json(line)
                    yield row.segment, row.outputs[self.name_in_run]

    def on_segments(self, numbers: np.ndarray) -> "RunSystem":
        """The same system, scored on only the segments that have these numbers."""
        if len(numbers) == len(self.numbers):
            return self
        system = replace(self, numbers=numbers, file_rows=np.searchsorted(self.numbers, numbers))

        def compute() -> Rescored:
            # The run's own files have only the first reference.
            corpus, direction = self.run.datasets.get(pk=self.summary.test).corpus(), self.direction
            segments = [replace(row, direction=direction) for row in corpus.take(numbers - 1)]
            outputs = [output for _, output in system.outputs()]
            return rescore(self.results, segments, outputs)

        key = ["rescored", str(self.run.folder.root), self.results, self.profile.digest]
        rescored, _ = _cache().get_or_compute([*key, numbers.tolist()], Rescored, compute)
        return replace(system, results=rescored.results, profile=rescored.profile)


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
    """By default, the baseline is the first system, and the focus is the best of the others."""
    test, test_names, run_systems = load_shared_test(runs, test)
    baseline = baseline or 0
    if max(baseline, focus or 0) >= len(run_systems):
        raise InputError(f"there are only {len(run_systems)} systems")
    systems = [compare_to_baseline(run_systems[baseline], run_system) for run_system in run_systems]
    metric, best, verdict = choose_verdict(systems, systems[baseline])
    focus = systems.index(best) if focus is None else focus
    if glossary:
        for system, run_system in zip(systems, run_systems, strict=True):
            system.terms = _check_glossary(glossary, run_system)
    regressions = _regressions(run_systems[baseline], run_systems[focus], metric) if metric else []
    return Report(
        runs=[run.pk for run in runs],
        test=int(test) if test.isdecimal() else test,
        tests=test_names,
        segments=sum(bucket.segments for bucket in systems[0].by_length.values()),
        verdict=verdict,
        warnings=[*_left_out_warnings(run_systems), *comparability_warnings(run_systems)],
        metric=metric,
        systems=systems,
        baseline=baseline,
        focus=focus,
        regressions=regressions,
        options=_differing_options([run.spec for run in runs]),
    )


def load_shared_test(runs: Sequence[Run], test: str = "") -> SharedTest:
    """The systems of these runs on one test set. Default: the first test set that they share."""
    test_names = _shared_test_names(runs)
    test = test or next(iter(test_names))
    if test not in test_names:
        raise InputError(
            "these runs do not all have that test set; they share "
            + ", ".join(f"“{name}”" for name in test_names.values())
        )
    return SharedTest(test, test_names, _load_systems(runs, test))


def _shared_test_names(runs: Sequence[Run]) -> dict[str, str]:
    if not 0 < len(runs) <= MAX_RUNS:
        raise InputError(f"choose from 1 to {MAX_RUNS} runs")
    for run in runs:
        if run.status != Status.SUCCEEDED:
            raise InputError(f"the run “{run}” has not succeeded, so it has no scores")
        if not run.model_kind.translates:
            raise InputError(f"the run “{run}” trained an annotator, and has no translations")
    names_by_run = [
        {str(test.summary.test): test.name for test in scored_test_sets(run)} for run in runs
    ]
    shared = {
        test: name
        for test, name in names_by_run[0].items()
        if all(test in names for names in names_by_run) and (test != HELD_OUT or len(runs) == 1)
    }
    if not shared:
        raise InputError(
            "these runs have no test set in common; "
            "use a Translate run to score a model on another test set"
        )
    return shared


def _load_systems(runs: Sequence[Run], test: str) -> list[RunSystem]:
    """A base model is listed once, even if it is the tuned model of an earlier run."""
    systems: list[RunSystem] = []
    for system in _on_shared_segments([one for run in runs for one in _systems_of_run(run, test)]):
        if _is_base_model(system.run, system.name_in_run) and any(
            other.profile.digest == system.profile.digest
            and system.results.keys() <= other.results.keys()
            for other in systems
        ):
            continue
        is_name_taken = any(other.name == system.name for other in systems)
        name = f"{system.name} (run {system.run.pk})" if is_name_taken else system.name
        systems.append(replace(system, name=name))
    if len({system.profile.words_counted_in for system in systems}) > 1:
        return list(map(_with_current_error_rates, systems))
    return systems


def _with_current_error_rates(system: RunSystem) -> RunSystem:
    """Version 1 divided errors by other words, so its rates cannot stand beside newer ones."""
    if system.profile.words_counted_in != "translations":
        return system
    rows = ((segment, output.annotation) for segment, output in system.outputs())
    key = ["error rates", str(system.run.folder.root), system.test_index, system.profile.digest]
    rates, _ = _cache().get_or_compute(key, ErrorRates, partial(measure_error_rates, rows))
    return replace(system, profile=system.profile.model_copy(update=dict(rates)))


def _on_shared_segments(systems: list[RunSystem]) -> list[RunSystem]:
    """Each run has left out the segments that the earlier runs of its own model trained on."""
    shared = reduce(np.intersect1d, (system.numbers for system in systems))
    if not len(shared):
        raise InputError(
            "these runs scored no segment in common, because each left out the segments that its "
            "model was trained on; use Translate runs to score the models on another test set"
        )
    return [system.on_segments(shared) for system in systems]


def _left_out_warnings(systems: Sequence[RunSystem]) -> list[str]:
    first = systems[0]
    if first.summary.test == HELD_OUT:
        return []
    count, total = len(first.numbers), first.run.datasets.get(pk=first.summary.test).segments
    if count >= total:
        return []
    return [
        f"Every system is scored on the same {count:,} of the {total:,} segments. The others are "
        "left out, because an earlier run trained one of these models on them. A run's own page "
        "may show scores on more segments."
    ]


def _systems_of_run(run: Run, test: str) -> Iterator[RunSystem]:
    test_index = [str(summary.test) for summary in run.test_summaries].index(test)
    summary = run.test_summaries[test_index]
    span_metric = summary.span_metric
    span_label = f"{span_metric} {summary.span_model}" if summary.span_model else span_metric
    profiles = _PROFILES_ADAPTER.validate_json(run.folder.profiles(test_index).read_bytes())
    rows = run.translations.filter(test=test_index).values_list("number", flat=True)
    numbers = np.array(list(rows)) if summary.left_out else np.arange(rows.count()) + 1
    for name_in_run, profile in profiles.items():
        yield RunSystem(
            name=_display_name(run, name_in_run),
            results={
                result.metric: result
                for result in run.results
                if str(result.test) == test and result.system == name_in_run
            },
            profile=profile,
            span_metric=span_label,
            trained_on_spans=(
                span_metric is not None
                and not _is_base_model(run, name_in_run)
                and parse_spec(run.spec).optimises(span_metric)
            ),
            run=run,
            test_index=test_index,
            name_in_run=name_in_run,
            numbers=numbers,
            file_rows=np.arange(len(numbers)),
        )


def _is_base_model(run: Run, name_in_run: str) -> bool:
    """Whether the system is the model that the run's training started from."""
    return name_in_run == "base" and run.has_model


def _display_name(run: Run, name_in_run: str) -> str:
    if _is_base_model(run, name_in_run):
        return f"Base: {run.spec['model']}"
    return run.name if "model" in run.spec else name_in_run


def _regressions(baseline: RunSystem, focus: RunSystem, verdict_metric: str) -> list[Regression]:
    """The segments on which `focus` loses most against the baseline, the worst first."""
    metric = _sentence_metric(baseline, focus, verdict_metric)
    gains = METRICS[metric].gain(baseline.sentence_scores(metric), focus.sentence_scores(metric))
    worst_rows = [row for row in np.argsort(gains)[:_MAX_REGRESSIONS] if gains[row] < 0]
    numbers = baseline.numbers[worst_rows].tolist()
    baseline_rows = baseline.rows(numbers)
    focus_rows = focus.rows(numbers)
    return [
        Regression(
            number=number,
            metric=metric,
            segment=SegmentOutputs.from_segment(
                baseline_rows[number].segment,
                outputs={
                    baseline.name: baseline_rows[number].outputs[baseline.name_in_run],
                    focus.name: focus_rows[number].outputs[focus.name_in_run],
                },
                gain=gains[row],
            ),
        )
        for row, number in zip(worst_rows, numbers, strict=True)
    ]


def _sentence_metric(baseline: RunSystem, focus: RunSystem, verdict_metric: str) -> str:
    """The metric to rank sentences by: the verdict's, unless it is coarse and another is not."""
    comparable_metrics = [
        name
        for name, result in baseline.results.items()
        if name in focus.results and focus.results[name].metric_signature == result.metric_signature
    ]
    return min(
        [verdict_metric, *comparable_metrics], key=lambda name: METRICS[name].coarse_on_sentences
    )


def _check_glossary(glossary: Dataset, system: RunSystem) -> TermUse:
    direction = system.direction
    is_same_direction = all(map(same_language, glossary.direction, direction))
    if not (glossary.has_references and is_same_direction) or glossary.segments > _MAX_TERMS:
        raise InputError(
            f"a glossary must be a dataset of at most {_MAX_TERMS:,} terms with their "
            f"translations, {' → '.join(direction)}"
        )
    corpus = glossary.corpus()
    run_folder = str(system.run.folder.root)
    key = ["terms", corpus.digest, run_folder, system.test_index, system.profile.digest]
    term_use, _ = _cache().get_or_compute(
        key, TermUse, partial(check_terms, corpus, system.translations())
    )
    return term_use


def _cache() -> Cache:
    return Cache(settings.ERRATA_HOME / "cache")


def _differing_options(specs: Sequence[dict[str, object]]) -> dict[str, list[object]]:
    """The options that differ between the specs that have them. A spec without one gets None."""
    flat_specs = [dict(_flatten_options(spec)) for spec in specs]
    return {
        name: [options.get(name) for options in flat_specs]
        for name in dict.fromkeys(name for options in flat_specs for name in options)
        if len({repr(options[name]) for options in flat_specs if name in options}) > 1
    }


def _flatten_options(options: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield each option with its dotted name, such as `reward.metric`."""
    for name, value in options.items():
        if isinstance(value, dict) and name not in ("systems", "utility"):
            yield from _flatten_options(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
