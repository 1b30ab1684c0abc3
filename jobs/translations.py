"""Copies a finished run's translations into the database, for the heatmap."""

from collections.abc import Iterator
from itertools import islice

from django.db import transaction

from jobs.models import Run, Translation
from mtcore.results import Comparison, Output
from mtcore.segments import worst


def store_translations(run: Run, tests: int) -> None:
    rows = _rows(run, tests)
    while batch := list(islice(rows, 1000)):
        with transaction.atomic():
            run.renew()
            Translation.objects.bulk_create(batch)


def _rows(run: Run, tests: int) -> Iterator[Translation]:
    for test in range(tests):
        with run.folder.comparisons(test).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                row = Comparison.model_validate_json(line)
                base = row.outputs["base"]
                tuned = row.outputs.get("tuned", base)
                yield Translation(
                    run=run,
                    test=test,
                    number=number,
                    gain=row.gain,
                    base_worst=_worst(base),
                    tuned_worst=_worst(tuned),
                    text="\n".join(
                        [row.source, row.reference or "", base.text, tuned.text]
                    ).casefold(),
                    data=row.model_dump(mode="json"),
                )


def _worst(output: Output) -> str:
    found = output.annotation
    if found is None:
        return "unscored"
    severities = [span.severity for span in found.spans] + [
        lost.severity for lost in found.omissions
    ]
    return worst(*severities) or ("none" if found.unscored_from is None else "unscored")
