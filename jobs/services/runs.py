"""Launches, cancels, resumes and deletes runs."""

import shutil
from pathlib import Path

from django.contrib.auth.models import User
from django.db import transaction

from jobs.models import Dataset, Run
from jobs.models.base import Status
from jobs.models.sanitize import replace_nul
from jobs.scheduling import event_log
from jobs.scheduling.dispatch import notify_idle_workers
from jobs.services.resolver import ServerResolver, find_run
from mtcore.config.base import Spec
from mtcore.config.pins import Pins, pin
from mtcore.core.errors import InputError, SpecError
from mtcore.data.skipped import SkippedUnits
from mtcore.data.system_output import OLD_IMPORT
from mtcore.methods import parse_spec


def launch(owner: User, name: str, raw_spec: object, **fields: object) -> Run:
    """Validate the spec, and queue a run. Raises SpecError, which names the invalid fields."""
    spec = parse_spec(raw_spec, ids_only=True)
    return enqueue(owner, name, spec, pin(spec, ServerResolver()), **fields)


@transaction.atomic
def enqueue(owner: User, name: str, spec: Spec, pins: Pins, **fields: object) -> Run:
    _refuse_old_tables_of_translations(spec)
    model = spec.model_uses().get("model", "outside translations")
    earlier_run = find_run(model)
    subject = f"after {earlier_run}" if earlier_run else f"of {Path(model).name}"
    run = Run.objects.create(
        owner=owner,
        name=(name or f"{spec.title} {subject}")[:200],
        spec=replace_nul(spec.model_dump(mode="json")),
        pins=pins.model_dump(mode="json"),
        gpus=spec.gpus,
        **fields,
    )
    run.datasets.set({use.data for use in spec.data_uses() if isinstance(use.data, int)})
    notify_idle_workers()
    return run


def _refuse_old_tables_of_translations(spec: Spec) -> None:
    """Version 1 recorded the places of empty translations only for plain text. A dataset's notes
    are the only record that it came from another format."""
    for use in spec.data_uses():
        if use.role == "system" and isinstance(use.data, int):
            dataset = Dataset.objects.get(pk=use.data)
            is_table = any("holds sources only" in note for note in dataset.notes)
            if is_table and SkippedUnits(dataset.path).is_version_1:
                raise SpecError({use.field: OLD_IMPORT})


def cancel(run: Run) -> None:
    """A queued run is cancelled at once. A running run stops when its worker sees the request."""
    row = Run.objects.filter(pk=run.pk)
    if not (
        event_log.set_status(row.filter(status=Status.QUEUED), run.pk, Status.CANCELLED)
        or row.filter(status=Status.RUNNING).update(cancel_requested=True)
    ):
        raise InputError("this run has already ended")
    run.refresh_from_db()


@transaction.atomic
def resume(run: Run) -> None:
    """Queue the run again. It continues from its last checkpoint, if it has one."""
    resumable = Run.objects.filter(pk=run.pk, status__in=[Status.FAILED, Status.CANCELLED])
    if not event_log.set_status(
        resumable, run.pk, Status.QUEUED, cancel_requested=False, workers_lost=0
    ):
        raise InputError("only a run that has failed or been cancelled can be resumed")
    run.refresh_from_db()
    notify_idle_workers()


def reschedule(run: Run, **fields: object) -> None:
    """Change the run's `priority` or `queue`. This has an effect only while the run is queued."""
    Run.objects.filter(pk=run.pk).update(**fields)
    run.refresh_from_db()
    notify_idle_workers()


def delete(run: Run) -> None:
    root = run.root
    with transaction.atomic():
        if Run.objects.filter(pk=run.pk, status__in=[Status.QUEUED, Status.RUNNING]).exists():
            raise InputError("cancel this run before deleting it")
        unfinished = Run.objects.exclude(status=Status.SUCCEEDED)  # any of them can be resumed
        if dependent := unfinished.filter(pins__models__has_key=f"run:{run.pk}").first():
            raise InputError(
                f"the run “{dependent}” needs this run's model, and has not succeeded yet"
            )
        run.delete()
        transaction.on_commit(lambda: shutil.rmtree(root, ignore_errors=True))
