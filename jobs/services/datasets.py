"""Making and deleting datasets.

Work starts in the request, so that a small or faulty file gets its answer at once. What proves
slow goes to the data queue, which does not wait behind training.
"""

import logging
import time
from collections.abc import Collection
from typing import Any
from uuid import UUID, uuid4

from django.db import transaction

from jobs.models import Dataset, DataTask
from jobs.models.base import LeaseLost, Status
from jobs.models.sanitize import storable
from jobs.scheduling.celery import stopping, wake
from jobs.services import uploads
from jobs.services.dataset_recipes import RECIPE, Clean, FromSacrebleu, FromUpload, Recipe, Split
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data.checks import Flag, check_corpus
from mtcore.data.corpus import Progress, delete_corpus, stage
from mtcore.data.import_options import ImportOptions
from mtcore.data.split import SplitOptions

logger = logging.getLogger(__name__)

_REQUEST_SECONDS = 2.0  # of processor time


class _Later(Exception):
    """This work is to go on in the queue."""


def from_upload(
    owner: Any, name: str, direction: Direction, upload: UUID, options: ImportOptions
) -> Dataset:
    """On an InputError the upload stays, so that a form can ask and try again."""
    files = [file.name for file in uploads.files_of(upload)]
    dataset = _new(owner, name or files[0], direction, ", ".join(files))
    return _start(FromUpload(upload=upload, options=options), [dataset])[0]


def from_sacrebleu(owner: Any, name: str, direction: Direction, test_set: str) -> Dataset:
    dataset = _new(owner, name or test_set, direction, f"sacreBLEU's {test_set}")
    return _start(FromSacrebleu(name=test_set), [dataset])[0]


def clean(owner: Any, parent: Dataset, drop: Collection[Flag]) -> Dataset:
    origin = f"without rows flagged as {', '.join(drop).replace('_', ' ')}"
    return _start(Clean(drop=list(drop)), [_child(owner, parent, "cleaned", origin)])[0]


def split(owner: Any, parent: Dataset, options: SplitOptions) -> list[Dataset]:
    recipe = Split(options=options)
    origin = f"part of a split with seed {options.seed}"
    parts, together = [_child(owner, parent, part, origin) for part in recipe.parts], uuid4()
    for dataset, part in zip(parts, recipe.parts, strict=True):
        dataset.split, dataset.part = together, part
    return _start(recipe, parts)


def delete(dataset: Dataset) -> None:
    path = dataset.path
    with transaction.atomic():
        if run := dataset.runs.first():
            raise InputError(f"the run “{run}” uses this dataset; delete that first")
        if task := DataTask.objects.filter(datasets=dataset).first():
            if dataset.is_ready:
                raise InputError("this dataset is still being checked; try again in a moment")
            end(task, "cancelled")
        dataset.delete()
    delete_corpus(path)


def work(task: DataTask) -> None:
    """In a worker: make the task's datasets if that is still to do, and check them."""
    renewed = 0.0

    def progress(done: float) -> None:
        nonlocal renewed
        if stopping.is_set():
            raise _Later
        if time.monotonic() - renewed > 0.5:
            task.renew(progress=done)
            renewed = time.monotonic()

    datasets, error = list(task.datasets.order_by("pk")), ""
    try:
        if not all(dataset.is_ready for dataset in datasets):
            _make(task, datasets, progress)
        for index, dataset in enumerate(datasets):
            share = stage(progress, index / len(datasets), (index + 1) / len(datasets))
            checks = check_corpus(dataset.corpus(), share).model_dump()
            Dataset.objects.filter(pk=dataset.pk).update(checks=checks)
    except _Later:
        task.held().update(status=Status.QUEUED)
        return
    except LeaseLost:
        raise
    except Exception as fault:
        error = str(fault) or type(fault).__name__
        if not isinstance(fault, InputError):
            logger.exception("%s failed", task)
    task.renew()
    end(task, error)


def end(task: DataTask, error: str) -> None:
    """Whatever the task has not made has failed, and leaves no file."""
    for dataset in task.datasets.filter(status=Dataset.Status.IMPORTING):
        delete_corpus(dataset.path)
        Dataset.objects.filter(pk=dataset.pk).update(
            status=Dataset.Status.FAILED, error=storable(error)
        )
    _discard_upload(task)
    task.delete()


def _new(owner: Any, name: str, direction: Direction, origin: str) -> Dataset:
    return Dataset(
        owner=owner,
        name=name[:200],
        source_lang=direction.source,
        target_lang=direction.target,
        origin=origin[:500],
    )


def _child(owner: Any, parent: Dataset, suffix: str, origin: str) -> Dataset:
    if not parent.is_ready:
        raise InputError("this dataset is not ready")
    child = _new(owner, f"{parent.name[:180]} ({suffix})", parent.direction, origin)
    child.parent = parent
    return child


def _start(recipe: Recipe, datasets: list[Dataset]) -> list[Dataset]:
    with transaction.atomic():
        task = DataTask.objects.create(recipe=recipe.model_dump(mode="json"))
        for dataset in datasets:
            dataset.task = task
            dataset.save()
        task = DataTask.claim(task.pk) or task
    deadline = time.thread_time() + _REQUEST_SECONDS

    def progress(done: float) -> None:
        if done < 0.9 and time.thread_time() > deadline:
            raise _Later

    try:
        _make(task, datasets, progress)
    except _Later:
        pass
    except Exception:
        for dataset in datasets:
            delete_corpus(dataset.path)
            dataset.delete()
        task.delete()
        raise
    task.held().update(status=Status.QUEUED)
    wake(task)
    return datasets


def _make(task: DataTask, datasets: list[Dataset], progress: Progress) -> None:
    report = RECIPE.validate_python(task.recipe).make(datasets, progress)
    with transaction.atomic():
        task.renew(progress=0)
        for dataset in datasets:
            corpus = dataset.corpus()
            dataset.status = Dataset.Status.READY
            dataset.segments, dataset.has_references = len(corpus), corpus.has_references
            if corpus.is_rated:
                kinds = Dataset.Ratings
                dataset.ratings = kinds.POST_EDITS if corpus.is_post_edits else kinds.SPANS
            if report:
                dataset.skipped, dataset.notes = dict(report.skipped), storable(report.notes)
            dataset.save()
    _discard_upload(task)


def _discard_upload(task: DataTask) -> None:
    if upload := task.recipe.get("upload"):
        uploads.discard(UUID(upload))
