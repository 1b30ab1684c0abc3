"""Pages that upload, show, download, clean, split and merge datasets."""

from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from jobs.models import Dataset
from jobs.services import datasets
from jobs.services.system_outputs import is_system_output
from mtcore.core.errors import InputError
from mtcore.core.search import MAX_QUERY_LENGTH
from mtcore.data.checks import FLAGS
from mtcore.data.import_options import AmbiguousColumnsError
from mtcore.data.skipped import SkippedUnits
from mtcore.data.writers.registry import OUTPUT_FORMATS
from webapp.accounts import signed_in_user
from webapp.forms.datasets import CleanForm, MergeForm, SplitForm, UploadForm
from webapp.presenters.dataset_rows import load_ratings, select_rows, skipped_rows
from webapp.presenters.downloads import dataset_response
from webapp.views.common import apply_as_owner, paginate

_FLAG_TITLES = {
    "duplicate": "Duplicates",
    "untranslated": "Untranslated",
    "wrong_language": "Wrong language",
    "misaligned": "Likely misaligned",
}


def index(request: HttpRequest) -> HttpResponse:
    page = paginate(request, datasets.listed())
    context = {
        "page": page,
        "should_poll": any(dataset.status == Dataset.Status.IMPORTING for dataset in page),
        "ticked": request.GET.getlist("datasets"),
    }
    return render(request, "datasets/index.html", context)


def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if "discard" in request.POST:
        form.full_clean()
        form.discard_files()
        return redirect("upload")
    context: dict[str, object] = {"form": form}
    try:
        if form.is_valid():
            return redirect(form.save(signed_in_user(request)))
        if form.is_bound:
            form.save_files()
    except InputError as error:
        form.add_error(None, str(error))
        if isinstance(error, AmbiguousColumnsError):
            form.ask_for_columns(error.preview)
            context["preview"] = error.preview
    context["stored_names"] = form.stored_names()
    return render(request, "datasets/upload.html", context)


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = _get_dataset_with_task(pk)
    checks = dataset.checks
    flag = next((flag for flag in FLAGS if checks and flag == request.GET.get("flag")), None)
    q = request.GET.get("q", "")[:MAX_QUERY_LENGTH]
    page = paginate(request, select_rows(dataset, q, flag))
    siblings = dataset.siblings()
    context = {
        "dataset": dataset,
        "is_unlisted": datasets.mark_error_seen(dataset, signed_in_user(request)),
        "is_system_output": is_system_output(dataset),
        "output_formats": OUTPUT_FORMATS,
        "page": page,
        "rows": [
            (number, segment, rating, rating and rating.annotation(segment))
            for (number, segment), rating in zip(
                page, load_ratings(dataset, list(page)), strict=True
            )
        ],
        "q": q,
        "flag": flag,
        "split_form": SplitForm(request.GET if request.GET.keys() & SplitForm().fields else None),
        "skipped_count": sum(dataset.skipped.values()),
        "siblings": siblings,
        "new_run_query": urlencode(
            {"train": pk} | {part: sibling.pk for part, sibling in siblings.items()}
        ),
    }
    return render(request, "datasets/detail.html", context | _checks_context(dataset))


def progress(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the progress bar, or the checks once they end. If the import has ended, reload."""
    dataset = _get_dataset_with_task(pk)
    has_same_state = request.GET.get("ready") == str(dataset.is_ready)
    if dataset.checks and has_same_state:  # a reload would interrupt typing
        return render(request, "datasets/checks.html", _checks_context(dataset))
    if not dataset.task or not has_same_state:
        return HttpResponseClientRefresh()
    activity = "Checking" if dataset.is_ready else "Importing"
    return render(request, "datasets/progress.html", {"dataset": dataset, "activity": activity})


def skipped(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk)
    units = SkippedUnits(dataset.path)
    page = paginate(request, range(len(units)), 100)
    context = {"dataset": dataset, "page": page, "rows": skipped_rows(units, list(page))}
    return render(request, "datasets/skipped.html", context)


def download(request: HttpRequest, pk: int) -> HttpResponseBase:
    dataset = get_object_or_404(Dataset, pk=pk)
    try:
        return dataset_response(dataset, request.GET.get("format", ""))
    except InputError as error:
        messages.error(request, str(error))
        return redirect(dataset)


@require_POST
def merge(request: HttpRequest) -> HttpResponse:
    form = MergeForm(request.POST)
    try:
        if not form.is_valid():
            raise InputError(next(iter(form.errors.values()))[0])
        oldest_first = sorted(form.cleaned_data["datasets"], key=lambda dataset: dataset.pk)
        name = form.cleaned_data["name"]
        return redirect(datasets.merge(signed_in_user(request), name, oldest_first))
    except InputError as error:
        messages.error(request, str(error))
        state = {name: request.POST.getlist(name) for name in ("page", *form.fields)}
        return redirect(f"{reverse('datasets')}?{urlencode(state, doseq=True)}")


@require_POST
def clean(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk)
    form = CleanForm(request.POST)
    try:
        if not form.is_valid() or not form.cleaned_data["drop"]:
            raise InputError("tick the types of row to leave out")
        return redirect(datasets.clean(signed_in_user(request), dataset, form.cleaned_data["drop"]))
    except InputError as error:
        messages.error(request, str(error))
        return redirect(dataset)


@require_POST
def split(request: HttpRequest, pk: int) -> HttpResponse:
    form = SplitForm(request.POST)
    try:
        if form.is_valid():
            dataset = get_object_or_404(Dataset, pk=pk)
            train, *_ = datasets.split(signed_in_user(request), dataset, form.options)
            return redirect(train)
    except InputError as error:
        messages.error(request, str(error))
    # The dataset's page shows the form again, with its fields' errors.
    query = request.GET.dict() | {name: request.POST.get(name, "") for name in form.fields}
    return redirect(f"{reverse('dataset', args=[pk])}?{urlencode(query)}")


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    return apply_as_owner(request, get_object_or_404(Dataset, pk=pk), datasets.delete, "datasets")


def _checks_context(dataset: Dataset) -> dict[str, object]:
    bins = dataset.checks.lengths if dataset.checks else []
    flag_counts = dataset.checks.flagged if dataset.checks else {}
    return {
        "dataset": dataset,
        "flags": [(name, _FLAG_TITLES[name], count) for name, count in flag_counts.items()],
        "bins": bins,
        "largest_bin": max((max(row.sources, row.references) for row in bins), default=0),
    }


def _get_dataset_with_task(pk: int) -> Dataset:
    """Load the dataset and its task in one query, so that they are consistent.

    If the task ended between two queries, the page would show neither a result nor a progress bar.
    """
    return get_object_or_404(Dataset.objects.select_related("task"), pk=pk)
