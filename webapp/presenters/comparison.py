"""Presents a comparison as tables, CSV rows and an HTML file."""

from collections.abc import Iterator
from pathlib import Path

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string

from jobs.services.comparisons import Report
from mtcore.analysis.comparison import Score
from mtcore.core.segments import SEVERITIES
from mtcore.metrics import METRICS
from webapp.presenters.tables import TRAINED_ON_NOTE, Cell, Table, with_dagger


def comparison_tables(report: Report) -> list[Table]:
    return list(filter(None, [_scores_table(report), _errors_table(report), _length_table(report)]))


def csv_rows(report: Report) -> Iterator[list[object]]:
    """A header, then a row for each system and metric. Numbers are not rounded."""
    rate_columns = [f"{severity}_per_100_words" for severity in SEVERITIES]
    lost_columns = ["numbers_lost", "placeholders_lost", "terms_missed"]
    yield ["test", "system", "metric", *Score.model_fields, *rate_columns, *lost_columns]
    for system in report.systems:
        error_counts = [
            *((system.errors or {}).get(severity) for severity in SEVERITIES),
            *system.lost.values(),
            system.terms and sum(system.terms.missed.values()),
        ]
        for metric, score in system.scores.items():
            yield [
                report.test_name,
                system.name,
                metric,
                *score.model_dump().values(),
                *error_counts,
            ]


def as_html(report: Report) -> str:
    """A self-contained HTML file, which can be opened without a server."""
    stylesheets = (Path(str(finders.find(name))) for name in ("errata.css", "marks.css"))
    styles = "".join(stylesheet.read_text(encoding="utf-8") for stylesheet in stylesheets)
    context = {"report": report, "tables": comparison_tables(report), "styles": styles}
    return render_to_string("compare/report.html", context)


def _scores_table(report: Report) -> Table:
    names = list(dict.fromkeys(name for system in report.systems for name in system.scores))

    def cell(name: str, score: Score | None) -> Cell:
        if score is None:
            return Cell("")
        metric = METRICS[name]
        all_scores = [
            system.scores[name].score for system in report.systems if name in system.scores
        ]
        text = f"{metric.display(score.score)} ± {metric.display(score.interval)}"
        note = (
            ""
            if score.change is None
            else f"{metric.display(score.change, signed=True)}, p = {score.p_value:.3f}"
        )
        is_best = (
            len(all_scores) > 1
            and metric.normalize(score.score) == metric.normalize(all_scores).max()
        )
        return Cell(with_dagger(text, score.trained_on), bool(is_best), note, score.trend)

    def title(name: str) -> str:
        model_names = {
            system.scores[name].own_name for system in report.systems if name in system.scores
        }
        return f"{METRICS[name].title} {', '.join(sorted(filter(None, model_names)))}".strip()

    rows = [
        [
            Cell(system.name, note="baseline" if index == report.baseline else ""),
            *(cell(name, system.scores.get(name)) for name in names),
        ]
        for index, system in enumerate(report.systems)
    ]
    notes = [
        "Scores have 95% confidence intervals. Changes and p-values are relative to the baseline. "
        "They come from a paired bootstrap with 1,000 resamples, and are not corrected for "
        "multiple comparisons."
    ]
    if any(score.trained_on for system in report.systems for score in system.scores.values()):
        notes.append(TRAINED_ON_NOTE)
    caption = f"Scores on {report.test_name} ({report.segments:,} segments)"
    return Table(caption, ["System", *map(title, names)], rows, notes)


def _errors_table(report: Report) -> Table:
    highest_rate = max(
        [0.1, *(rate for system in report.systems for rate in (system.errors or {}).values())]
    )
    rows = []
    for system in report.systems:
        rates = [(system.errors or {}).get(severity) for severity in SEVERITIES]
        cells = [
            Cell("") if rate is None else Cell(f"{rate:.1f}", bar_fraction=rate / highest_rate)
            for rate in rates
        ]
        cells += [Cell(f"{count:,}") for count in system.lost.values()]
        if terms := system.terms:
            most_missed = ", ".join(list(terms.missed)[:3])
            cells.append(Cell(f"{sum(terms.missed.values()):,} of {terms.due:,}", note=most_missed))
        rows.append([Cell(with_dagger(system.name, system.trained_on_spans)), *cells])
    header = ["System", *map(str.capitalize, SEVERITIES), "Numbers lost", "Placeholders lost"]
    span_metrics = ", ".join(sorted({system.span_metric or "nothing" for system in report.systems}))
    notes = [
        f"Errors are per 100 words of the {report.systems[0].words_counted_in}, as marked by "
        f"{span_metrics}. The columns for lost numbers and placeholders count segments. An item is "
        "lost if it is in both the source and the reference, but is missing or broken in the "
        "translation. Tags count as placeholders."
    ]
    if any(system.trained_on_spans for system in report.systems):
        notes.append("† Training optimised the metric that marked these errors.")
    if report.systems[0].terms:
        header.append("Terms missed")
    return Table("Errors", header, rows, notes)


def _length_table(report: Report) -> Table | None:
    if not (name := report.metric):
        return None
    metric = METRICS[name]
    buckets = report.systems[report.baseline].by_length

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
    notes = ["Lengths are in words. The number of segments is in brackets."]
    return Table(f"{metric.title} by source length", ["System", *header], rows, notes)
