"""A comparison as tables and files."""

from collections.abc import Iterator
from pathlib import Path

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string

from jobs.services.comparisons import Report
from mtcore.analysis.comparison import Score
from mtcore.core.segments import SEVERITIES
from mtcore.metrics import METRICS
from webapp.presenters.tables import Cell, Table


def comparison_tables(report: Report) -> list[Table]:
    return list(filter(None, [_scores(report), _errors(report), _by_length(report)]))


def csv_rows(report: Report) -> Iterator[list[object]]:
    """For a spreadsheet: a row for each system and metric, with nothing rounded."""
    per_100 = [f"{severity}_per_100_words" for severity in SEVERITIES]
    lost = ["numbers_lost", "placeholders_lost", "terms_missed"]
    yield ["test", "system", "metric", *Score.model_fields, *per_100, *lost]
    for system in report.systems:
        checks = [
            *((system.errors or {}).get(severity) for severity in SEVERITIES),
            *system.lost.values(),
            system.terms and sum(system.terms.missed.values()),
        ]
        for metric, score in system.scores.items():
            yield [report.test_name, system.name, metric, *score.model_dump().values(), *checks]


def as_html(report: Report) -> str:
    """One file, which needs no server."""
    sheets = (Path(str(finders.find(name))) for name in ("errata.css", "marks.css"))
    styles = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    context = {"report": report, "tables": comparison_tables(report), "styles": styles}
    return render_to_string("compare/report.html", context)


def _scores(report: Report) -> Table:
    names = list(dict.fromkeys(name for system in report.systems for name in system.scores))

    def cell(name: str, score: Score | None) -> Cell:
        if score is None:
            return Cell("")
        metric = METRICS[name]
        rivals = [system.scores[name].score for system in report.systems if name in system.scores]
        text = f"{metric.display(score.score)} ± {metric.display(score.interval)}"
        note = (
            ""
            if score.change is None
            else f"{metric.display(score.change, True)}, p = {score.p_value:.3f}"
        )
        best = len(rivals) > 1 and metric.normalize(score.score) == metric.normalize(rivals).max()
        return Cell(text + "†" * score.trained_on, bool(best), note, score.trend)

    def title(name: str) -> str:
        own = {system.scores[name].own_name for system in report.systems if name in system.scores}
        return f"{METRICS[name].title} {', '.join(sorted(filter(None, own)))}".strip()

    rows = [
        [
            Cell(system.name, note="baseline" * (index == report.baseline)),
            *(cell(name, system.scores.get(name)) for name in names),
        ]
        for index, system in enumerate(report.systems)
    ]
    notes = [
        "With 95% intervals. Changes and p-values are against the baseline, by a paired bootstrap "
        "of 1,000 resamples, with no correction for several comparisons."
    ]
    if any(score.trained_on for system in report.systems for score in system.scores.values()):
        notes.append("† Training optimised this metric.")
    caption = f"Scores on {report.test_name} ({report.segments:,} segments)"
    return Table(caption, ["System", *map(title, names)], rows, notes)


def _errors(report: Report) -> Table:
    most = max([0.1, *(rate for one in report.systems for rate in (one.errors or {}).values())])
    rows = []
    for system in report.systems:
        rates = [(system.errors or {}).get(severity) for severity in SEVERITIES]
        cells = [
            Cell("") if rate is None else Cell(f"{rate:.1f}", share=rate / most) for rate in rates
        ]
        cells += [Cell(f"{count:,}") for count in system.lost.values()]
        if terms := system.terms:
            commonest = ", ".join(list(terms.missed)[:3])
            cells.append(Cell(f"{sum(terms.missed.values()):,} of {terms.due:,}", note=commonest))
        rows.append([Cell(system.name + "†" * system.trained_on_spans), *cells])
    header = ["System", *map(str.capitalize, SEVERITIES), "Numbers lost", "Placeholders lost"]
    by = ", ".join(sorted({system.span_metric or "nothing" for system in report.systems}))
    notes = [
        f"Errors are per 100 words, as marked by {by}. Lost numbers and placeholders count "
        "segments, and only what both source and reference have."
    ]
    if any(system.trained_on_spans for system in report.systems):
        notes.append("† Training optimised these marks.")
    return Table("Errors", header + ["Terms missed"] * bool(report.systems[0].terms), rows, notes)


def _by_length(report: Report) -> Table | None:
    if not (name := report.metric):
        return None
    metric, buckets = METRICS[name], report.systems[report.baseline].by_length

    def cell(score: float, base: float) -> Cell:
        change = "" if score == base else metric.display(score - base, signed=True)
        return Cell(metric.display(score), note=change)

    rows = [
        [
            Cell(system.name),
            *(
                cell(system.by_length[label].scores[name], base.scores[name])
                for label, base in buckets.items()
            ),
        ]
        for system in report.systems
    ]
    header = [f"{label} ({bucket.segments:,})" for label, bucket in buckets.items()]
    notes = ["In words, with the number of segments."]
    return Table(f"{metric.title} by source length", ["System", *header], rows, notes)
