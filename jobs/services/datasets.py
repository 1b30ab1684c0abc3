"""Creates and deletes datasets.

Work starts in the request, so the user sees the result for a small or invalid file at once. Work
that turns out to be slow moves to the data queue, which is separate from the queue of runs.
"""

import time
from collections.abc import Collection
from uuid import UUID, uuid4

from django.contrib.auth.models import User
from django.db import transaction

from jobs.models import Dataset, DataTask
from jobs.models.base import Status
from jobs.models.sanitize import replace_nul
from jobs.scheduling.celery import notify_data_worker
from jobs.services import uploads
from jobs.services.dataset_recipes import (
    RECIPE_ADAPTER,
    CleanRecipe,
    Recipe,
    SacrebleuRecipe,
    SplitRecipe,
    UploadRecipe,
)
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data.checks import Flag
from mtcore.data.corpus import ProgressCallback, delete_corpus
from mtcore.data.import_options import ImportOptions
from mtcore.data.split import SplitOptions

_REQUEST_SECONDS = 2.0  # of processor time


class _DeferToWorker(Exception):
    """The work takes too long for a request, so a worker must do it."""


def import_upload(
    owner: User, name: str, direction: Direction, upload: UUID, options: ImportOptions
) -> Dataset:
    """After an InputError the upload is kept, so the user can change the options and retry."""
    file_names = [file.name for file in uploads.list_files(upload)]
    dataset = _new_dataset(owner, name or file_names[0], direction, ", ".join(file_names))
    return _start_task(UploadRecipe(upload=upload, options=options), [dataset])[0]


def import_sacrebleu(owner: User, name: str, direction: Direction, test_set: str) -> Dataset:
    dataset = _new_dataset(owner, name or test_set, direction, f"sacreBLEU's {test_set}")
    return _start_task(SacrebleuRecipe(name=test_set), [dataset])[0]


def clean(owner: User, parent: Dataset, drop: Collection[Flag]) -> Dataset:
    origin = f"without rows flagged as {', '.join(drop).replace('_', ' ')}"
    return _start_task(
        CleanRecipe(drop=list(drop)), [_derived_dataset(owner, parent, "cleaned", origin)]
    )[0]


def split(owner: User, parent: Dataset, options: SplitOptions) -> list[Dataset]:
    recipe = SplitRecipe(options=options)
    origin = f"part of a split with seed {options.seed}"
    parts = [_derived_dataset(owner, parent, part, origin) for part in recipe.parts]
    split_id = uuid4()
    for dataset, part in zip(parts, recipe.parts, strict=True):
        dataset.split = split_id
        dataset.part = part
    return _start_task(recipe, parts)


def delete(dataset: Dataset) -> None:
    path = dataset.path
    with transaction.atomic():
        if run := dataset.runs.first():
            raise InputError(f"the run “{run}” uses this dataset; delete that run first")
        if task := DataTask.objects.filter(datasets=dataset).first():
            if dataset.is_ready:
                raise InputError("this dataset is still being checked; try again in a moment")
            close_task(task, "cancelled")
        dataset.delete()
    delete_corpus(path)


def close_task(task: DataTask, error: str) -> None:
    """Delete the task. Each unfinished dataset fails with `error`, and its file is deleted."""
    for dataset in task.datasets.filter(status=Dataset.Status.IMPORTING):
        delete_corpus(dataset.path)
        Dataset.objects.filter(pk=dataset.pk).update(
            status=Dataset.Status.FAILED, error=replace_nul(error)
        )
    _discard_upload(task)
    task.delete()


def _new_dataset(owner: User, name: str, direction: Direction, origin: str) -> Dataset:
    return Dataset(
        owner=owner,
        name=name[:200],
        source_lang=direction.source,
        target_lang=direction.target,
        origin=origin[:500],
    )


def _derived_dataset(owner: User, parent: Dataset, suffix: str, origin: str) -> Dataset:
    if not parent.is_ready:
        raise InputError("this dataset is not ready")
    child = _new_dataset(owner, f"{parent.name[:180]} ({suffix})", parent.direction, origin)
    child.parent = parent
    return child


def _start_task(recipe: Recipe, datasets: list[Dataset]) -> list[Dataset]:
    """Save the datasets and try to make them now. A worker does the rest, and the checks."""
    with transaction.atomic():
        task = DataTask.objects.create(recipe=recipe.model_dump(mode="json"))
        for dataset in datasets:
            dataset.task = task
            dataset.save()
        task = DataTask.claim(task.pk) or task
    deadline = time.thread_time() + _REQUEST_SECONDS

    def defer_if_slow(fraction_done: float) -> None:
        if fraction_done < 0.9 and time.thread_time() > deadline:
            raise _DeferToWorker

    try:
        run_recipe(task, datasets, defer_if_slow)
    except _DeferToWorker:
        pass
    except Exception:
        for dataset in datasets:
            delete_corpus(dataset.path)
            dataset.delete()
        task.delete()
        raise
    task.leased_row().update(status=Status.QUEUED)
    notify_data_worker(task)
    return datasets


def run_recipe(task: DataTask, datasets: list[Dataset], progress: ProgressCallback) -> None:
    """Write the files of the task's datasets, and mark the datasets as ready."""
    report = RECIPE_ADAPTER.validate_python(task.recipe).make(datasets, progress)
    with transaction.atomic():
        task.renew_lease(progress=0)
        for dataset in datasets:
            corpus = dataset.corpus()
            dataset.status = Dataset.Status.READY
            dataset.segments = len(corpus)
            dataset.has_references = corpus.has_references
            if corpus.is_rated:
                dataset.ratings = (
                    Dataset.Ratings.POST_EDITS if corpus.is_post_edits else Dataset.Ratings.SPANS
                )
            if report:
                dataset.skipped = dict(report.skipped)
                dataset.notes = replace_nul(report.notes)
            dataset.save()
    _discard_upload(task)


def _discard_upload(task: DataTask) -> None:
    if upload := task.recipe.get("upload"):
        uploads.discard(UUID(upload))
