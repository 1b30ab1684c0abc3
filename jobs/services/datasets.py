"""Creates and deletes datasets.

Work starts in the request, so the user sees the result for a small or invalid file at once. Work
that turns out to be slow moves to the data queue, which is separate from the queue of runs.
"""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from uuid import UUID, uuid4

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from jobs.models import Dataset, DataTask
from jobs.models.base import Status
from jobs.models.deletion import DeletedError, deletion_lock, is_deleted
from jobs.models.sanitize import replace_nul
from jobs.scheduling import disk
from jobs.scheduling.celery import notify_data_worker
from jobs.services import uploads
from jobs.services.dataset_recipes import (
    RECIPE_ADAPTER,
    CleanRecipe,
    MergeRecipe,
    Recipe,
    SacrebleuRecipe,
    SplitRecipe,
    UploadRecipe,
)
from jobs.services.deleted_files import as_deleted_error
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, same_language
from mtcore.data.checks import Flag
from mtcore.data.corpus import ProgressCallback, delete_corpus, delete_temporary_files
from mtcore.data.import_options import ImportOptions, OptionNeededError
from mtcore.data.split import SplitOptions

_REQUEST_SECONDS = 2.0  # of processor time
# A failed dataset's address works for this long after it has left the list, as a client may poll.
_KEEP_SEEN_FAILURE = timedelta(hours=1)
_RESULT_FIELDS = ["status", "segments", "has_references", "ratings", "skipped", "notes"]


class _DeferToWorker(Exception):
    """The work takes too long for a request, so a worker must do it."""


def import_upload(
    owner: User, name: str, direction: Direction, upload: UUID, options: ImportOptions
) -> Dataset:
    """A refused upload is kept only if another option, or another aligned file, could mend it."""
    aligned = bool(uploads.list_target_files(upload))
    try:
        file_names = [file.name for file in uploads.list_files(upload)]
        if aligned and len(uploads.list_main_files(upload)) > 1:
            raise InputError("target files are the translations of one file; give only that file")
        if not name and not aligned and len(file_names) > 1:
            name = f"{file_names[0][:180]} and {len(file_names) - 1} more"
        dataset = _new_dataset(owner, name or file_names[0], direction, ", ".join(file_names))
        recipe = UploadRecipe(upload=upload, options=options, aligned=aligned)
        return _start_task(recipe, [dataset])[0]
    except Exception as error:
        if not isinstance(error, InputError if aligned else OptionNeededError):
            uploads.discard(upload)
        raise


def import_sacrebleu(owner: User, name: str, direction: Direction, test_set: str) -> Dataset:
    dataset = _new_dataset(owner, name or test_set, direction, f"sacreBLEU's {test_set}")
    return _start_task(SacrebleuRecipe(name=test_set), [dataset])[0]


def clean(owner: User, parent: Dataset, drop: Collection[Flag]) -> Dataset:
    origin = f"without rows flagged as {', '.join(drop).replace('_', ' ')}"
    copy = _derived_dataset(owner, parent, "cleaned", origin)
    copy.split = parent.split
    copy.part = parent.part
    return _start_task(CleanRecipe(drop=list(drop)), [copy])[0]


def merge(owner: User, name: str, originals: Sequence[Dataset]) -> Dataset:
    """A new dataset of all their rows, in this order. It has the first one's language codes."""
    if len(originals) < 2 or len(set(originals)) < len(originals):
        raise InputError("choose two or more different datasets to merge")
    first = originals[0]
    for other in originals:
        _check_mergeable(first, other)
    names = [original.name for original in originals]
    origin = f"merged from {', '.join(names)}"
    merged = _new_dataset(owner, name or " + ".join(names), first.direction, origin)
    if all(original.part == first.part for original in originals):
        merged.part = first.part
    return _start_task(MergeRecipe(originals=[original.pk for original in originals]), [merged])[0]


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
    """This also stops its import or its checks. The other parts of a split are still checked."""
    path = dataset.path
    with deletion_lock(dataset):
        dataset.refresh_from_db()
        if run := dataset.runs.first():
            raise InputError(f"the run “{run}” uses this dataset; delete that run first")
        if disk.is_full():  # the database may need the file's space to store the delete
            delete_corpus(path)
        if (task := dataset.task) and (not dataset.is_ready or task.datasets.count() == 1):
            close_task(task, "cancelled")
        dataset.delete()
    delete_corpus(path)


def listed() -> QuerySet[Dataset]:
    return Dataset.objects.filter(error_seen=None).select_related("owner", "task")


def mark_error_seen(dataset: Dataset, user: User) -> bool:
    """If the dataset has failed and this user owns it, take it off the list and return True."""
    if dataset.status != Dataset.Status.FAILED or dataset.owner_id not in (user.pk, None):
        return False
    failed_together = Q(pk=dataset.pk)
    if dataset.split:
        failed_together |= Q(split=dataset.split, owner=dataset.owner, error=dataset.error)
    Dataset.objects.filter(failed_together, status=dataset.status, error_seen=None).update(
        error_seen=Now()
    )
    return True


def delete_seen_failures() -> None:
    for dataset in Dataset.objects.filter(error_seen__lt=Now() - _KEEP_SEEN_FAILURE):
        with suppress(DeletedError):
            delete(dataset)


@deletion_lock()
def close_task(task: DataTask, error: str) -> None:
    """Delete the task. Each unfinished dataset fails with `error`, and its file is deleted."""
    delete_leftovers(task)
    for dataset in task.datasets.filter(status=Dataset.Status.IMPORTING):
        delete_corpus(dataset.path)
        Dataset.objects.filter(pk=dataset.pk).update(
            status=Dataset.Status.FAILED, error=replace_nul(error)
        )
    _discard_upload(task)
    task.delete()


def delete_leftovers(task: DataTask) -> None:
    """Delete the temporary files of the task's attempts that were killed."""
    for dataset in task.datasets.all():
        delete_temporary_files(dataset.path)


def _check_mergeable(first: Dataset, other: Dataset) -> None:
    if not other.is_ready:
        raise InputError(f"the dataset “{other}” is not ready")
    if not all(map(same_language, first.direction, other.direction)):
        raise InputError(
            f"“{first}” is {' → '.join(first.direction)} and “{other}” is "
            f"{' → '.join(other.direction)}; only datasets in the same languages can be merged"
        )
    if first.row_noun != other.row_noun:
        raise InputError(
            f"“{first}” holds {first.row_noun}s and “{other}” holds {other.row_noun}s; "
            "only datasets with the same type of rows can be merged"
        )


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
    disk.require_space()
    with deletion_lock(*{dataset.parent for dataset in datasets if dataset.parent}):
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
    except Exception as error:
        for dataset in datasets:
            delete_corpus(dataset.path)
        with deletion_lock():
            was_cancelled = is_deleted(task)
            Dataset.objects.filter(pk__in=[dataset.pk for dataset in datasets]).delete()
            task.delete()
        if was_cancelled:
            raise DeletedError("the new dataset was deleted before it was ready") from error
        raise
    task.leased_row().update(status=Status.QUEUED)
    notify_data_worker(task)
    return datasets


def run_recipe(task: DataTask, datasets: list[Dataset], progress: ProgressCallback) -> None:
    """Write the files of the task's datasets, and mark the datasets as ready."""
    try:
        report = RECIPE_ADAPTER.validate_python(task.recipe).make(datasets, progress)
    except Exception as error:
        if deleted := as_deleted_error(error):
            message = "the original dataset was deleted before this one could be made from it"
            raise DeletedError(message) from deleted
        raise
    with deletion_lock():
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
            dataset.save(update_fields=_RESULT_FIELDS)  # its parent may have been deleted
    _discard_upload(task)


def _discard_upload(task: DataTask) -> None:
    if upload := task.recipe.get("upload"):
        uploads.discard(UUID(upload))
