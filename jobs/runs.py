"""Launching, cancelling and deleting runs."""

import os
import shutil
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction

from jobs import event_log
from jobs.dispatch import wake_workers
from jobs.models import Dataset, Run, SeverityMap
from jobs.models.base import Status
from jobs.storable import storable
from mtcore import segments
from mtcore.errors import InputError
from mtcore.languages import Direction
from mtcore.methods import parse_spec
from mtcore.pins import Pins, pin
from mtcore.spec import Data, Spec


def launch(owner: Any, name: str, raw_spec: Any, **fields: Any) -> Run:
    """Raises SpecError, naming the field, for whatever can be known to be wrong."""
    spec = parse_spec(raw_spec, ids_only=True)
    return enqueue(owner, name, spec, pin(spec, Resolver()), **fields)


@transaction.atomic
def enqueue(owner: Any, name: str, spec: Spec, pins: Pins, **fields: Any) -> Run:
    model = spec.model_uses().get("model", "outside translations")
    earlier = _named(model)
    subject = f"after {earlier}" if earlier else f"of {Path(model).name}"
    run = Run.objects.create(
        owner=owner,
        name=(name or f"{spec.title} {subject}")[:200],
        spec=storable(spec.model_dump(mode="json")),
        pins=pins.model_dump(mode="json"),
        gpus=spec.gpus,
        **fields,
    )
    run.datasets.set({use.data for use in spec.data_uses() if isinstance(use.data, int)})
    wake_workers()
    return run


def cancel(run: Run) -> None:
    """A queued run ends at once; a running one as soon as its worker sees the request."""
    this = Run.objects.filter(pk=run.pk)
    if not (
        event_log.set_status(this.filter(status=Status.QUEUED), run.pk, Status.CANCELLED)
        or this.filter(status=Status.RUNNING).update(cancel_requested=True)
    ):
        raise InputError("this run has already ended")
    run.refresh_from_db()


@transaction.atomic
def resume(run: Run) -> None:
    """From its last checkpoint, or if it has none from the start."""
    ended = Run.objects.filter(pk=run.pk, status__in=[Status.FAILED, Status.CANCELLED])
    if not event_log.set_status(
        ended, run.pk, Status.QUEUED, cancel_requested=False, workers_lost=0
    ):
        raise InputError("only a run that has failed or been cancelled can be resumed")
    run.refresh_from_db()
    wake_workers()


def reschedule(run: Run, **fields: Any) -> None:
    """Change its `priority` or `queue`, for when it next waits."""
    Run.objects.filter(pk=run.pk).update(**fields)
    run.refresh_from_db()
    wake_workers()


def delete(run: Run) -> None:
    root = run.root
    with transaction.atomic():
        active = Run.objects.filter(status__in=[Status.QUEUED, Status.RUNNING])
        if active.filter(pk=run.pk).exists():
            raise InputError("cancel this run before deleting it")
        if user := active.filter(pins__models__has_key=f"run:{run.pk}").first():
            raise InputError(f"the run “{user}” needs this one's model")
        run.delete()
        transaction.on_commit(lambda: shutil.rmtree(root, ignore_errors=True))


def check_model(run: Run) -> None:
    """Raise InputError unless the run has a model that is fit to be used."""
    if not run.has_model:
        raise InputError("this run has no tuned model")
    if fault := (run.summary or {}).get("export_error"):
        raise InputError(fault)


def check_translator(run: Run) -> None:
    check_model(run)
    if run.is_annotator:
        raise InputError("this run's model is an annotator, which does not translate")


def _named(model: str) -> Run | None:
    """The run that a model's name such as `run:3` stands for."""
    kind, _, number = model.partition(":")
    return (
        Run.objects.filter(pk=int(number)).first() if kind == "run" and number.isdecimal() else None
    )


def local_models() -> list[str]:
    return sorted(folder.name for root in settings.MODEL_DIRS for folder in root.glob("*/"))


class Resolver:
    """A web user names datasets by id, and folders only within the configured ones."""

    def corpus(self, data: Data, direction: Direction) -> Path:
        dataset = Dataset.objects.filter(pk=data).first() if isinstance(data, int) else None
        if dataset is None:
            raise InputError(f"there is no dataset {data}")
        if not dataset.is_ready:
            state = (
                "is still importing"
                if dataset.status == Dataset.Status.IMPORTING
                else "failed to import"
            )
            raise InputError(f"the dataset “{dataset}” {state}")
        return dataset.path

    def severity_map(self, name: str) -> segments.SeverityMap:
        if found := SeverityMap.objects.filter(name=name).first():
            return found.weights
        known = ", ".join(SeverityMap.objects.values_list("name", flat=True)[:20])
        raise InputError(f"there is no severity map {name!r}; choose one of {known}")

    def model_folder(self, name: str) -> Path | None:
        if name.startswith("run:"):
            run = _named(name)
            if run is None or not run.has_model:
                raise InputError(f"{name} is not a finished run with a tuned model")
            check_model(run)
            return run.folder.model
        for root in settings.MODEL_DIRS:
            # Links are not resolved: only an admin can put one in a model folder.
            folder = Path(os.path.normpath(root / name))
            if root in folder.parents and os.path.isdir(folder):  # noqa: PTH112 - false for any bad name
                return folder
        if name.startswith(("/", ".", "~")):
            raise InputError(
                "a local model must be in ERRATA_HOME/models, or in one of ERRATA_MODEL_DIRS"
            )
        return None
