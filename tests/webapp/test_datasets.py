"""Uploading, reading, cleaning and splitting datasets."""

import gzip

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.models import Dataset, DataTask
from jobs.services import datasets
from tests.support.texts import PAIRS, tsv

URL = "/api/v1/datasets/"
LANGUAGES = {"source_lang": "EN", "target_lang": "deu_Latn"}
AMBIGUOUS_TSV = "left\tmiddle\tright\nYes\t1\tJa\nNo\t2\tNein\n"


def file(name, content):
    return SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)


def upload(api, **fields):
    return api.post(URL, LANGUAGES | fields, format="multipart")


def get_rows(api, dataset, query=""):
    return api.get(f"{URL}{dataset['id']}/segments/{query}").json()["results"]


def stored_files(settings):
    return [path for path in settings.ERRATA_HOME.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "files",
    [
        {"file": ("a.tsv", "en\tde\nYes\tJa\n")},
        {"file": ("a.tsv.gz", gzip.compress(b"Yes\tJa\n"))},
        {"file": ("a.en", "Yes\n"), "target_file": ("a.de", "Ja\n")},
        {"file": ("same.txt", "Yes\n"), "target_file": ("same.txt", "Ja\n")},
        {"file": ("de.po", 'msgid "Yes"\nmsgstr "Ja"\n')},
    ],
)
def test_an_upload_is_ready_at_once(api, files):
    response = upload(
        api,
        name="Mine",
        **{field: file(*name_and_content) for field, name_and_content in files.items()},
    )
    dataset = response.json()
    assert (response.status_code, dataset["status"], dataset["segments"]) == (201, "ready", 1)
    assert (dataset["source_lang"], dataset["target_lang"]) == ("en", "de")
    assert get_rows(api, dataset) == [{"source": "Yes", "reference": "Ja"}]


def test_a_dataset_can_have_no_reference_or_several(api):
    assert get_rows(api, upload(api, file=file("a.txt", "Yes\n")).json()) == [
        {"source": "Yes", "reference": None}
    ]
    several = upload(
        api, file=file("a.en", "Yes\n"), target_file=[file("1.de", "Ja\n"), file("2.de", "Jo\n")]
    )
    assert get_rows(api, several.json())[0]["references"] == ["Ja", "Jo"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"file": ("a.en", "x\n" * 100), "target_file": ("a.de", "y\n" * 99)}, "99"),
        ({"file": ("a.pdf", "%PDF")}, "a.pdf"),
        ({"file": ("a.txt", "")}, "empty"),
        ({}, "Choose a file"),
        ({"file": ("a.txt", "x"), "target_lang": "xx"}, "not a language code"),
        ({"file": ("a.txt", "x"), "encodng": "utf-8"}, "no such field"),
        ({"sacrebleu": "wmt1066"}, "no test set"),
    ],
)
def test_a_bad_upload_says_why_and_leaves_nothing(api, settings, fields, message):
    response = upload(
        api,
        **{
            name: file(*value) if isinstance(value, tuple) else value
            for name, value in fields.items()
        },
    )
    assert response.status_code == 400
    assert message in response.text
    assert (Dataset.objects.count(), DataTask.objects.count(), stored_files(settings)) == (0, 0, [])


def test_ambiguous_columns_return_a_preview(api):
    assert upload(api, file=file("a.tsv", AMBIGUOUS_TSV)).json()["preview"]["rows"][-1] == [
        "No",
        "2",
        "Nein",
    ]
    chosen = upload(
        api, file=file("a.tsv", AMBIGUOUS_TSV), source_column="left", target_columns=["right"]
    )
    assert get_rows(api, chosen.json(), "?offset=1") == [{"source": "No", "reference": "Nein"}]


def test_the_form_keeps_the_file_after_a_validation_error(pages):
    refused = pages.post(
        "/datasets/new/",
        {"file": file("a.tsv", "Yes\tJa\n"), "source_lang": "en", "target_lang": "xx"},
    )
    assert "a.tsv" in refused.text
    pages.post("/datasets/new/", LANGUAGES | {"staged": refused.context["form"].upload})
    assert Dataset.objects.get().segments == 1


@pytest.fixture
def slow_tsv(monkeypatch):
    monkeypatch.setattr(datasets, "_REQUEST_SECONDS", -1)
    return tsv(PAIRS * 2000)


def test_a_slow_import_continues_in_the_background(api, pages, stored, slow_tsv):
    dataset = upload(api, file=file("a.tsv", slow_tsv)).json()
    assert dataset["status"] == "importing"
    assert "<progress" in pages.get(f"/datasets/{dataset['id']}/").text
    assert (
        "still importing"
        in api.post("/api/v1/runs/", {"spec": stored.spec(train=dataset["id"])}).text
    )
    stored.run_data_tasks()
    assert api.get(f"{URL}{dataset['id']}/").json()["segments"] == 160_000


def test_an_import_that_fails_in_the_background_says_why_and_leaves_no_file(
    api, stored, settings, slow_tsv
):
    dataset = upload(api, file=file("a.tsv", slow_tsv.encode() + b"Yes\t\xff\n")).json()
    stored.run_data_tasks()
    dataset = api.get(f"{URL}{dataset['id']}/").json()
    assert (dataset["status"], stored_files(settings)) == ("failed", [])
    assert "a.tsv" in dataset["error"]


def test_a_dataset_lists_skipped_and_flagged_rows_and_can_be_cleaned_and_split(api, stored):
    dataset = {
        "id": stored.dataset(tsv([*PAIRS, PAIRS[0], ("We see it", "We see it"), ("Lonely", "")])).pk
    }
    base = f"{URL}{dataset['id']}/"
    assert api.get(base).json()["skipped"] == {"no target": 1}
    assert api.get(f"{base}skipped/").json()["results"] == [
        {"position": 84, "reason": "no target", "excerpt": "Lonely"}
    ]
    assert [row["source"] for row in get_rows(api, dataset, "?flag=untranslated")] == ["We see it"]
    assert len(get_rows(api, dataset, "?q=GRÜNE")) == 20

    cleaned = api.post(f"{base}clean/", {"drop": ["duplicate", "untranslated"]}).json()
    assert [tuple(row.values()) for row in get_rows(api, cleaned)] == PAIRS
    train, test = api.post(f"{URL}{cleaned['id']}/split/", {"dev": 0, "test": 10}).json()
    assert (train["part"], test["part"], train["segments"] + test["segments"]) == (
        "train",
        "test",
        80,
    )
    assert "leaves none" in api.post(f"{base}split/", {"test": 500}).json()["detail"]
    assert api.get(base).json()["segments"] == 82


def test_downloaded_sources_have_one_line_for_each_segment(api, download):
    table = 'en,de\n"Two\r\nlines",Zwei\nA\u2028B,C\n- Grüße,Gruß\n'
    dataset = upload(api, file=file("a.csv", table)).json()
    assert download(f"{URL}{dataset['id']}/sources/") == "Two lines\nA B\n- Grüße\n"


def test_the_page_asks_for_the_header_row_and_then_names_the_columns_taken(pages):
    table = "Client\tAcme\tWeb\nleft\tmiddle\tright\nYes\tx\tJa\n"
    asked = pages.post("/datasets/new/", LANGUAGES | {"file": file("a.tsv", table)})
    assert "header_row" in [field.name for field in asked.context["form"].asked_fields()]
    answer = {"header_row": "2", "source_column": "1", "target_columns": ["3"]}
    staged = {"staged": asked.context["form"].upload}
    page = pages.post("/datasets/new/", LANGUAGES | answer | staged, follow=True)
    assert Dataset.objects.get().segments == 1
    assert "references from the column &#x27;right&#x27;" in page.text
