"""Indexes a finished run's translations in the database, for the heatmap."""

from collections.abc import Iterator
from itertools import islice

from django.db import transaction

from jobs.models import Run, Translation
from jobs.models.sanitize import replace_nul
from mtcore.core.segments import worst_severity
from mtcore.reporting.results import Output, SegmentOutputs

_BATCH_SIZE = 1000


def index_translations(run: Run, test_set_count: int) -> None:
    with transaction.atomic():
        run.renew_lease()
        run.translations.all().delete()  # left by an earlier attempt that died while indexing
    rows = _build_rows(run, test_set_count)
    while batch := list(islice(rows, _BATCH_SIZE)):
        with transaction.atomic():
            run.renew_lease()
            Translation.objects.bulk_create(batch)


def _build_rows(run: Run, test_set_count: int) -> Iterator[Translation]:
    for test in range(test_set_count):
        with run.folder.translations(test).open("rb") as lines:
            offset = 0
            for number, line in enumerate(lines, 1):
                segment = SegmentOutputs.model_validate_json(line)
                outputs = list(segment.outputs.values())
                texts = [
                    segment.source,
                    segment.reference or "",
                    *(output.text for output in outputs),
                ]
                yield Translation(
                    run=run,
                    test=test,
                    number=segment.number or number,
                    gain=segment.gain,
                    base_worst=_worst_severity_label(outputs[0]),
                    tuned_worst=_worst_severity_label(outputs[-1]),
                    offset=offset,
                    text=replace_nul("\n".join(texts).casefold()),
                )
                offset += len(line)


def _worst_severity_label(output: Output) -> str:
    annotation = output.annotation
    if annotation is None:
        return "unscored"
    if severity := worst_severity(*annotation.severities):
        return severity
    return "none" if annotation.unscored_from is None else "unscored"
