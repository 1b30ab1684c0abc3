"""A delete lands in the middle of other work. `tests/faults` has races between real requests."""

import pytest

from jobs.models import Dataset, DataTask, Run, SeverityMap
from jobs.services import dataset_recipes, datasets, runs
from jobs.worker import data_task_runner
from mtcore.data.split import SplitOptions
from webapp.api import severity_maps

SIZES = {"dev": 5, "test": 5}


@pytest.fixture
def delete_around(monkeypatch):
    """Delete a row just before, or just after, the next call of a function."""

    def arrange(owner, function_name, row, after=False):
        original = getattr(owner, function_name)
        delete = {Dataset: datasets.delete, Run: runs.delete}.get(type(row), type(row).delete)
        other_copy = type(row).objects.get(pk=row.pk)

        def call_and_delete(*arguments, **options):
            monkeypatch.setattr(owner, function_name, original)
            if not after:
                delete(other_copy)
            result = original(*arguments, **options)
            if after:
                delete(other_copy)
            return result

        monkeypatch.setattr(owner, function_name, call_and_delete)

    return arrange


@pytest.fixture
def files(settings):
    return lambda: sorted(file.name for file in (settings.ERRATA_HOME / "datasets").iterdir())


@pytest.mark.parametrize(
    "moment",
    [(datasets, "split"), (datasets, "run_recipe"), (dataset_recipes, "split_corpus")],
    ids=lambda moment: moment[1],
)
def test_a_split_of_a_dataset_that_is_deleted_meanwhile_gets_409_and_leaves_nothing(
    api, stored, delete_around, files, moment
):
    dataset = stored.dataset()
    delete_around(*moment, dataset)
    response = api.post(f"/api/v1/datasets/{dataset.pk}/split/", SIZES)
    assert response.status_code == 409
    assert "deleted" in response.json()["detail"]
    assert (Dataset.objects.count(), DataTask.objects.count(), files()) == (0, 0, [])


def test_a_split_that_was_written_before_the_delete_is_kept(api, stored, delete_around):
    dataset = stored.dataset()
    delete_around(dataset_recipes, "split_corpus", dataset, after=True)
    assert api.post(f"/api/v1/datasets/{dataset.pk}/split/", SIZES).status_code == 201
    assert list(Dataset.objects.values_list("status", "parent")) == [("ready", None)] * 3


def test_a_launch_whose_dataset_is_deleted_meanwhile_names_it(api, pages, stored, delete_around):
    dataset = stored.dataset()
    delete_around(runs, "enqueue", dataset)
    response = api.post("/api/v1/runs/", {"spec": stored.spec(train=dataset.pk)})
    assert response.status_code == 409
    assert response.json()["detail"] == "train: this dataset has just been deleted"
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("method", "action", "function"),
    [
        ("patch", "", "reschedule"),
        ("post", "resume/", "resume"),
        ("post", "cancel/", "cancel"),
        ("delete", "", "delete"),
    ],
)
def test_changing_a_run_that_is_deleted_meanwhile_gets_409(
    api, stored, delete_around, method, action, function
):
    run = stored.run("Gone")
    runs.cancel(run)
    delete_around(runs, function, run)
    response = getattr(api, method)(f"/api/v1/runs/{run.pk}/{action}", {"priority": 1})
    assert response.status_code == 409
    assert response.json() == {"detail": "the run “Gone” has just been deleted"}


def test_changing_a_deleted_severity_map_does_not_bring_it_back(api, user, delete_around):
    mine = SeverityMap.objects.create(
        name="mine", owner=user, correct=1, minor=0, major=-1, critical=-2
    )
    delete_around(severity_maps.SeverityMapSerializer, "validate", mine)
    assert api.patch(f"/api/v1/severity-maps/{mine.pk}/", {"correct": 2}).status_code == 409
    assert not SeverityMap.objects.filter(name="mine").exists()


def test_the_page_of_a_dataset_that_is_deleted_while_it_is_read_says_so(
    pages, stored, delete_around
):
    dataset = stored.dataset()
    delete_around(Dataset, "corpus", dataset)
    page = pages.get(dataset.get_absolute_url())
    assert page.status_code == 409
    assert "The dataset has just been deleted" in page.text


def test_a_dataset_that_waits_for_its_checks_can_be_deleted(api, stored, files):
    being_checked = stored.dataset(checked=False)
    DataTask.claim(being_checked.task_id)
    waiting = stored.dataset(checked=False)
    assert api.delete(f"/api/v1/datasets/{waiting.pk}/").status_code == 204
    assert DataTask.objects.get().pk == being_checked.task_id
    assert all(name.startswith(f"{being_checked.pk}.") for name in files())


@pytest.mark.parametrize("after", [False, True])
def test_deleting_one_part_during_the_checks_of_a_split_leaves_the_others_checked(
    stored, delete_around, files, after
):
    train, *others = datasets.split(stored.user, stored.dataset(), SplitOptions(**SIZES))
    delete_around(data_task_runner, "check_corpus", train, after)
    stored.run_data_tasks()
    assert [Dataset.objects.get(pk=part.pk).checks.rows for part in others] == [
        part.segments for part in others
    ]
    assert not any(name.startswith(f"{train.pk}.") for name in files())
    assert not DataTask.objects.exists()
