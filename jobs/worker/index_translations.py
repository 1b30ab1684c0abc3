"""Indexes a finished run's translations in the database, for the heatmap."""

from collections.abc import Iterator
from itertools import islice

from django.db import transaction

from jobs.models import Run, Translation
from jobs.models.sanitize import replace_nul
from mtcore.core.segments import worst_severity
from mtcore.reporting.results import Output, SegmentOutputs


def index_translations(run: Run, tests: int) -> None:
    with transaction.atomic():
        run.renew_lease()
        run.translations.all().delete()  # those of an attempt that died here
    rows = _rows(run, tests)
    while batch := list(islice(rows, 1000)):
        with transaction.atomic():
            run.renew_lease()
            Translation.objects.bulk_create(batch)


def _rows(run: Run, tests: int) -> Iterator[Translation]:
    for test in range(tests):
        with run.folder.translations(test).open("rb") as lines:
            offset = 0
            for number, line in enumerate(lines, 1):
                row = SegmentOutputs.model_validate_json(line)
                outputs = list(row.outputs.values())
                texts = [row.source, row.reference or "", *(output.text for output in outputs)]
                yield Translation(
                    run=run,
                    test=test,
                    number=number,
                    gain=row.gain,
                    base_worst=_worst(outputs[0]),
                    tuned_worst=_worst(outputs[-1]),
                    offset=offset,
                    text=replace_nul("\n".join(texts).casefold()),
                )
                offset += len(line)


def _worst(output: Output) -> str:
    found = output.annotation
    if found is None:
        return "unscored"
    return worst_severity(*found.severities) or (
        "none" if found.unscored_from is None else "unscored"
    )
