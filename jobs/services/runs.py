"""Launches, cancels, resumes and deletes runs."""

import shutil
from pathlib import Path

from django.contrib.auth.models import User
from django.db import transaction

from jobs.models import Dataset, Run
from jobs.models.base import Status
from jobs.models.deletion import DeletedSpecInputError, deletion_lock, is_deleted
from jobs.scheduling import disk, event_log
from jobs.scheduling.dispatch import cpu_process_problem, notify_idle_workers
from jobs.services.resolver import ServerResolver, find_run
from mtcore.config.base import Spec
from mtcore.config.pins import Pins, pin
from mtcore.core.errors import InputError, SpecError
from mtcore.data.skipped import SkippedUnits
from mtcore.data.system_output import OLD_IMPORT
from mtcore.methods import parse_spec


def launch(
    owner: User,
    name: str,
    raw_spec: object,
    resolver: ServerResolver | None = None,
    **fields: object,
) -> Run:
    """Validate the spec, and queue a run. Raises SpecError, which names the invalid fields."""
    spec = parse_spec(raw_spec, ids_only=True)
    return enqueue(owner, name, spec, pin(spec, resolver or ServerResolver()), **fields)


@deletion_lock()
def enqueue(owner: User, name: str, spec: Spec, pins: Pins, **fields: object) -> Run:
    _require_inputs(spec)
    if problem := cpu_process_problem(getattr(spec, "devices", 1), fields.get("queue")):
        raise SpecError({"devices": problem})
    _refuse_old_tables_of_translations(spec)
    model = spec.model_uses().get("model", "outside translations")
    earlier_run = find_run(model)
    subject = f"after {earlier_run}" if earlier_run else f"of {Path(model).name}"
    run = Run.objects.create(
        owner=owner,
        name=(name or f"{spec.title} {subject}")[:200],
        spec=spec.model_dump(mode="json"),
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
    with deletion_lock(run):
        if not (
            event_log.set_status(row.filter(status=Status.QUEUED), run.pk, Status.CANCELLED)
            or row.filter(status=Status.RUNNING).update(cancel_requested=True)
        ):
            raise InputError("this run has already ended")
        run.refresh_from_db()


def resume(run: Run) -> None:
    """Queue the run again. It continues from its last checkpoint, if it has one."""
    resumable = Run.objects.filter(pk=run.pk, status__in=[Status.FAILED, Status.CANCELLED])
    with deletion_lock(run):
        if not event_log.set_status(
            resumable, run.pk, Status.QUEUED, cancel_requested=False, workers_lost=0
        ):
            raise InputError("only a run that has failed or been cancelled can be resumed")
        run.refresh_from_db()
    notify_idle_workers()


def reschedule(run: Run, **fields: object) -> None:
    """Change the run's `priority` or `queue`. This has an effect only while the run is queued."""
    queue = fields.get("queue", run.queue)
    if queue != run.queue and (problem := cpu_process_problem(run.spec.get("devices", 1), queue)):
        raise InputError(problem)
    with deletion_lock(run):
        Run.objects.filter(pk=run.pk).update(**fields)
        run.refresh_from_db()
    notify_idle_workers()


def delete(*runs: Run) -> None:
    """If any of the runs cannot be deleted, none is."""
    roots = [run.root for run in runs]

    def delete_files() -> None:
        for root in roots:
            shutil.rmtree(root, ignore_errors=True)

    with deletion_lock(*runs):
        ids = [run.pk for run in runs]
        if Run.objects.filter(pk__in=ids, status__in=[Status.QUEUED, Status.RUNNING]).exists():
            raise InputError("cancel this run before deleting it")
        # Any run that has not succeeded can be resumed.
        unfinished = Run.objects.exclude(status=Status.SUCCEEDED).exclude(pk__in=ids)
        for pk in ids:
            if dependent := unfinished.filter(pins__models__has_key=f"run:{pk}").first():
                raise InputError(
                    f"the run “{dependent}” needs this run's model, and has not succeeded yet"
                )
        if disk.is_full():  # the database may need the files' space to store the delete
            delete_files()
        for run in runs:
            run.delete()
        transaction.on_commit(delete_files)


def _require_inputs(spec: Spec) -> None:
    """Pinning is too slow for the deletion lock, so what it found may have been deleted since."""
    for use in spec.data_uses():
        if isinstance(use.data, int) and is_deleted(Dataset(pk=use.data)):
            raise DeletedSpecInputError({use.field: "this dataset has just been deleted"})
    for field, name in spec.model_uses().items():
        if name.startswith("run:") and not find_run(name):
            raise DeletedSpecInputError({field: "this run has just been deleted"})
