"""A sweep's scores, laid out as in the papers: a list for one varied option, a grid for two."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, stdev

from jobs.models import Dataset, Run, Sweep
from jobs.services.run_scores import TestId
from mtcore.metrics import MEASURES
from webapp.presenters.labels import as_text, option_label
from webapp.presenters.plots import Plot, Point
from webapp.presenters.tables import Cell, Table

Key = tuple[str, ...]  # a cell's values, as text, apart from its seed


@dataclass
class _Scores:
    """Of one test set."""

    found: dict[tuple[Key, str], list[tuple[float, int]]]  # by cell and metric: score, run
    base: dict[str, set[float]]
    trained_on: set[str]

    def cell(self, key: Key, metric: str) -> Cell:
        if not (found := self.found.get((key, metric))):
            return Cell("–")
        kind, point = MEASURES[metric], self.point(key, metric)
        means = [self.point(*both).mean for both in self.found if both[1] == metric]
        means += self.base[metric]
        text = kind.display(point.mean) + f" ± {kind.display(point.spread)}" * (len(found) > 1)
        shown = kind.normalize([float(kind.display(mean)) for mean in [point.mean, *means]])
        best = shown.min() < shown.max() == shown[0]
        return Cell(text, bool(best), link=f"/runs/{found[0][1]}/" * (len(found) == 1))

    def point(self, key: Key, metric: str) -> Point:
        scores = [score for score, _ in self.found[key, metric]]
        return Point(fmean(scores), stdev(scores) if len(scores) > 1 else 0)

    def baseline(self, metric: str) -> float | None:
        """None if the cells start from different models, or decode differently."""
        return next(iter(self.base[metric])) if len(self.base[metric]) == 1 else None

    def title(self, metric: str) -> str:
        return MEASURES[metric].title + "†" * (metric in self.trained_on)


class SweepResults:
    def __init__(self, sweep: Sweep, runs: Sequence[Run]) -> None:
        self._sweep, self._runs = sweep, runs
        self._axes = {
            name: list(map(as_text, values))
            for name, values in sweep.grid.items()
            if name != "seed" or len(sweep.grid) == 1
        }
        self._tests: dict[TestId, _Scores] = {}
        for run in runs:
            key = tuple(self._value(name, run.cell[name]) for name in self._axes)
            for result in run.results:
                empty = _Scores(defaultdict(list), defaultdict(set), set())
                scores, metric = self._tests.setdefault(result.test, empty), result.metric
                if result.system != "tuned" and run.has_model:
                    scores.base[metric].add(result.score)
                else:
                    scores.found[key, metric].append((result.score, run.pk))
                if result.trained_on:
                    scores.trained_on.add(metric)
        ids = [test for test in self._tests if isinstance(test, int)]
        self._names: dict[TestId, str] = dict(
            Dataset.objects.filter(pk__in=ids).values_list("pk", "name")
        )

    def tables(self) -> Iterator[Table]:
        headings = ["β" if name == "beta" else option_label(name) for name in self._axes]
        for test, scores in self._tests.items():
            name, metrics = self._names.get(test, "held-out data"), _metrics(scores)
            bases = [scores.baseline(metric) for metric in metrics]
            shown = [
                "–" if b is None else MEASURES[m].display(b)
                for m, b in zip(metrics, bases, strict=True)
            ]
            notes = ["Mean ± standard deviation over seeds."] * (
                len(self._axes) < len(self._sweep.grid)
            )
            dagger = ["† Training optimised this metric."]
            if len(self._axes) == 2:
                down, across = self._axes.values()
                header = [headings[0], *(f"{headings[1]} {value}" for value in across)]
                for metric, base in zip(metrics, shown, strict=True):
                    rows = [[Cell(a), *(scores.cell((a, b), metric) for b in across)] for a in down]
                    baseline = [f"The base model scores {base}."] * (base != "–")
                    own = baseline + notes + dagger * (metric in scores.trained_on)
                    yield Table(f"{scores.title(metric)} on {name}", header, rows, own)
            else:
                notes += dagger * bool(scores.trained_on & set(metrics))
                first = [Cell("Baseline"), *[Cell("")] * (len(headings) - 1), *map(Cell, shown)]
                rows = [first] * any(base is not None for base in bases) + [
                    [*map(Cell, key), *(scores.cell(key, metric) for metric in metrics)]
                    for key in product(*self._axes.values())
                ]
                yield Table(
                    f"Scores on {name}", [*headings, *map(scores.title, metrics)], rows, notes
                )

    def plots(self) -> Iterator[Plot]:
        """Along the last option, with a line for each value of the other."""
        *others, along = self._axes.values()
        for test, scores in self._tests.items() if len(others) < 2 else ():
            for metric in _metrics(scores):
                lines = {
                    ", ".join(start): [
                        scores.point(key, metric)
                        if (key := (*start, x), metric) in scores.found
                        else None
                        for x in along
                    ]
                    for start in product(*others)
                }
                title = f"{MEASURES[metric].title} on {self._names.get(test, 'held-out data')}"
                yield Plot(title, along, lines, scores.baseline(metric), MEASURES[metric].display)

    def rows(self) -> Iterator[list[object]]:
        """For a spreadsheet: a row for each score of each run."""
        columns = ["system", "metric", "score", "signature", "trained_on"]
        yield ["run", *self._sweep.grid, "test", *columns]
        for run in self._runs:
            values = [run.cell[name] for name in self._sweep.grid]
            values = [json.dumps(v) if isinstance(v, dict | list) else v for v in values]
            for result in run.results:
                test = self._names.get(result.test, result.test)
                yield [run.pk, *values, test, *(getattr(result, column) for column in columns)]

    def _value(self, name: str, value: object) -> str:
        return self._axes[name][self._sweep.grid[name].index(value)]


def _metrics(scores: _Scores) -> list[str]:
    return list(dict.fromkeys(metric for _, metric in scores.found))
