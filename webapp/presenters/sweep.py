"""A sweep's scores, laid out as in the papers: a list for one varied option, a grid for two."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from math import prod
from statistics import fmean, stdev
from typing import NamedTuple

from jobs.models import Dataset, Run, Sweep
from jobs.services.run_scores import TestId
from mtcore.core.options import as_text
from mtcore.metrics import MEASURES
from webapp.presenters.labels import option_label
from webapp.presenters.plots import Plot, Point
from webapp.presenters.tables import TRAINED_ON_NOTE, Cell, Table, with_dagger

CellKey = tuple[str, ...]  # a cell's outside system and option values as text, without its seed

_NO_SCORE = "–"
_SYSTEM_AXIS = "system"


class _RunScore(NamedTuple):
    score: float
    run_id: int


@dataclass
class _TestScores:
    """The scores of all the runs on one test set."""

    seed_count: int
    """The number of runs that each cell has when the sweep is complete."""
    by_cell: dict[tuple[CellKey, str], list[_RunScore]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """For each grid cell and metric, the score of each seed."""
    base: dict[str, set[float]] = field(default_factory=lambda: defaultdict(set))
    """For each metric, the distinct scores of the base models."""
    trained_on: set[str] = field(default_factory=set)
    left_out_digests: set[str | None] = field(default_factory=set)

    @property
    def has_same_segments(self) -> bool:
        return len(self.left_out_digests) <= 1

    def metrics(self) -> list[str]:
        return list(dict.fromkeys(metric for _, metric in self.by_cell))

    def cell(self, key: CellKey, metric: str) -> Cell:
        if not (run_scores := self.by_cell.get((key, metric))):
            return Cell(_NO_SCORE)
        measure = MEASURES[metric]
        point = self.point(key, metric)
        means = [self.point(other, name).mean for other, name in self.by_cell if name == metric]
        means += self.base[metric]
        # Compare the rounded scores, so that cells that look equal are treated as equal.
        rounded = measure.normalize([float(measure.display(mean)) for mean in [point.mean, *means]])
        is_best = self.has_same_segments and bool(rounded.min() < rounded.max() == rounded[0])
        text = measure.display(point.mean)
        count = len(run_scores)
        note = f"{count} of {self.seed_count} seeds" if count < self.seed_count else ""
        if count > 1:
            return Cell(f"{text} ± {measure.display(point.spread)}", is_best, note)
        return Cell(text, is_best, note, link=f"/runs/{run_scores[0].run_id}/")

    def point(self, key: CellKey, metric: str) -> Point:
        scores = [score for score, _ in self.by_cell[key, metric]]
        return Point(fmean(scores), stdev(scores) if len(scores) > 1 else 0)

    def baseline(self, metric: str) -> float | None:
        """Return None if the cells start from different models, or decode differently."""
        return next(iter(self.base[metric])) if len(self.base[metric]) == 1 else None

    def baseline_text(self, metric: str) -> str:
        baseline = self.baseline(metric)
        return _NO_SCORE if baseline is None else MEASURES[metric].display(baseline)

    def title(self, metric: str) -> str:
        return with_dagger(MEASURES[metric].title, metric in self.trained_on)


class SweepResults:
    def __init__(self, sweep: Sweep, runs: Sequence[Run]) -> None:
        self._sweep = sweep
        self._runs = runs
        options = [name for name in sweep.grid if name != "seed" or len(sweep.grid) == 1]
        self._seed_count = prod(len(sweep.grid[name]) for name in sweep.grid.keys() - options)
        self._axes = {name: list(map(as_text, sweep.grid[name])) for name in options}
        # A `score` run can have several systems. They are one more axis, and are never averaged.
        systems = [list(run.spec.get("systems", ())) for run in runs]
        if has_system_axis := any(len(names) > 1 for names in systems):
            self._axes = {_SYSTEM_AXIS: list(dict.fromkeys(chain(*systems)))} | self._axes
        self._tests: dict[TestId, _TestScores] = defaultdict(lambda: _TestScores(self._seed_count))
        for run in runs:
            labels = tuple(self._axis_label(name, run.cell[name]) for name in options)
            left_out = {summary.test: summary.left_out_digest for summary in run.test_summaries}
            for result in run.results:
                key = (result.system, *labels) if has_system_axis else labels
                scores = self._tests[result.test]
                scores.left_out_digests.add(left_out.get(result.test))
                if result.system != "tuned" and run.has_model:
                    scores.base[result.metric].add(result.score)
                else:
                    scores.by_cell[key, result.metric].append(_RunScore(result.score, run.pk))
                if result.trained_on:
                    scores.trained_on.add(result.metric)
        dataset_ids = [test for test in self._tests if isinstance(test, int)]
        self._dataset_names: dict[TestId, str] = dict(
            Dataset.objects.filter(pk__in=dataset_ids).values_list("pk", "name")
        )

    def tables(self) -> Iterator[Table]:
        for test, scores in self._tests.items():
            if len(self._axes) == 2:
                for metric in scores.metrics():
                    yield self._grid_table(test, metric)
            else:
                yield self._list_table(test)

    def plots(self) -> Iterator[Plot]:
        """The last option is on the x axis, and each value of the other option has a line."""
        *line_axes, x_labels = self._axes.values()
        if len(line_axes) > 1:
            return
        for test, scores in self._tests.items():
            for metric in scores.metrics() if scores.has_same_segments else ():
                lines = {
                    ", ".join(line_key): [
                        scores.point(key, metric) if (key, metric) in scores.by_cell else None
                        for key in ((*line_key, label) for label in x_labels)
                    ]
                    for line_key in product(*line_axes)
                }
                measure = MEASURES[metric]
                title = f"{measure.title} on {self._test_name(test)}"
                yield Plot(title, x_labels, lines, scores.baseline(metric), measure.display)

    def csv_rows(self) -> Iterator[list[object]]:
        """A header, then a row for each score of each run."""
        columns = ["system", "metric", "score", "signature", "trained_on"]
        yield ["run", *self._sweep.grid, "test", *columns]
        for run in self._runs:
            values = [
                json.dumps(value) if isinstance(value, dict | list) else value
                for value in (run.cell[name] for name in self._sweep.grid)
            ]
            for result in run.results:
                test = self._dataset_names.get(result.test, result.test)
                yield [run.pk, *values, test, *(getattr(result, column) for column in columns)]

    def _grid_table(self, test: TestId, metric: str) -> Table:
        """One metric, with the first option in the rows and the second option in the columns."""
        scores = self._tests[test]
        row_heading, column_heading = self._headings()
        row_labels, column_labels = self._axes.values()
        header = [row_heading, *(f"{column_heading} {label}" for label in column_labels)]
        rows = [
            [Cell(row), *(scores.cell((row, column), metric) for column in column_labels)]
            for row in row_labels
        ]
        notes = self._notes(scores, metric in scores.trained_on)
        if scores.baseline(metric) is not None:
            notes.insert(0, f"The base model scores {scores.baseline_text(metric)}.")
        return Table(f"{scores.title(metric)} on {self._test_name(test)}", header, rows, notes)

    def _list_table(self, test: TestId) -> Table:
        """All metrics, with a row for each combination of option values."""
        scores = self._tests[test]
        metrics = scores.metrics()
        headings = self._headings()
        rows = [
            [*map(Cell, key), *(scores.cell(key, metric) for metric in metrics)]
            for key in product(*self._axes.values())
        ]
        if any(scores.baseline(metric) is not None for metric in metrics):
            padding = [Cell("") for _ in headings[1:]]
            baselines = [Cell(scores.baseline_text(metric)) for metric in metrics]
            rows.insert(0, [Cell("Baseline"), *padding, *baselines])
        header = [*headings, *map(scores.title, metrics)]
        notes = self._notes(scores, not scores.trained_on.isdisjoint(metrics))
        return Table(f"Scores on {self._test_name(test)}", header, rows, notes)

    def _notes(self, scores: _TestScores, has_trained_on_metric: bool) -> list[str]:
        notes = []
        if not scores.has_same_segments:
            notes.append(
                "These scores cannot be compared with each other: each run left out the segments "
                "that its model was trained on. A comparison of the runs uses the segments that "
                "they share."
            )
        if self._seed_count > 1:
            notes.append(
                f"Each cell shows the mean ± the standard deviation over {self._seed_count} seeds, "
                "unless it gives a smaller number."
            )
        if has_trained_on_metric:
            notes.append(TRAINED_ON_NOTE)
        return notes

    def _headings(self) -> list[str]:
        return ["β" if name == "beta" else option_label(name) for name in self._axes]

    def _test_name(self, test: TestId) -> str:
        return self._dataset_names.get(test, "held-out data")

    def _axis_label(self, name: str, value: object) -> str:
        return self._axes[name][self._sweep.grid[name].index(value)]
