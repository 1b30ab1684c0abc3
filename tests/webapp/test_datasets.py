import gzip

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.models import Dataset, DataTask
from jobs.services import datasets
from tests.support.texts import PAIRS, tsv

URL = "/api/v1/datasets/"
LANGUAGES = {"source_lang": "EN", "target_lang": "deu_Latn"}
UNCLEAR = "left\tmiddle\tright\nYes\t1\tJa\nNo\t2\tNein\n"


def file(name, content):
    return SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)


def post(api, **fields):
    return api.post(URL, LANGUAGES | fields, format="multipart")


def rows(api, dataset, query=""):
    return api.get(f"{URL}{dataset['id']}/segments/{query}").json()["results"]


def files_left(settings):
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
    response = post(api, name="Mine", **{field: file(*given) for field, given in files.items()})
    dataset = response.json()
    assert (response.status_code, dataset["status"], dataset["segments"]) == (201, "ready", 1)
    assert (dataset["source_lang"], dataset["target_lang"]) == ("en", "de")
    assert rows(api, dataset) == [{"source": "Yes", "reference": "Ja"}]


def test_sources_alone_and_several_references(api):
    assert rows(api, post(api, file=file("a.txt", "Yes\n")).json()) == [
        {"source": "Yes", "reference": None}
    ]
    several = post(
        api, file=file("a.en", "Yes\n"), target_file=[file("1.de", "Ja\n"), file("2.de", "Jo\n")]
    )
    assert rows(api, several.json())[0]["references"] == ["Ja", "Jo"]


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
    response = post(
        api,
        **{
            name: file(*value) if isinstance(value, tuple) else value
            for name, value in fields.items()
        },
    )
    assert response.status_code == 400
    assert message in response.text
    assert (Dataset.objects.count(), DataTask.objects.count(), files_left(settings)) == (0, 0, [])


def test_unclear_columns_come_back_as_a_preview(api):
    assert post(api, file=file("a.tsv", UNCLEAR)).json()["preview"]["rows"][-1] == [
        "No",
        "2",
        "Nein",
    ]
    chosen = post(api, file=file("a.tsv", UNCLEAR), source_column="left", target_columns=["right"])
    assert rows(api, chosen.json(), "?offset=1") == [{"source": "No", "reference": "Nein"}]


def test_the_form_keeps_the_file_while_a_mistake_is_mended(pages):
    refused = pages.post(
        "/datasets/new/",
        {"file": file("a.tsv", "Yes\tJa\n"), "source_lang": "en", "target_lang": "xx"},
    )
    assert "a.tsv" in refused.text
    pages.post("/datasets/new/", LANGUAGES | {"staged": refused.context["form"].upload})
    assert Dataset.objects.get().segments == 1


@pytest.fixture
def slow(monkeypatch):
    monkeypatch.setattr(datasets, "_REQUEST_SECONDS", -1)
    return tsv(PAIRS * 2000)


def test_a_slow_import_goes_on_in_the_background(api, pages, stored, slow):
    dataset = post(api, file=file("a.tsv", slow)).json()
    assert dataset["status"] == "importing"
    assert "<progress" in pages.get(f"/datasets/{dataset['id']}/").text
    assert (
        "still importing"
        in api.post("/api/v1/runs/", {"spec": stored.spec(train=dataset["id"])}).text
    )
    stored.run_data_tasks()
    assert api.get(f"{URL}{dataset['id']}/").json()["segments"] == 160_000


def test_an_import_that_fails_in_the_background_says_why_and_leaves_no_file(
    api, stored, settings, slow
):
    dataset = post(api, file=file("a.tsv", slow.encode() + b"Yes\t\xff\n")).json()
    stored.run_data_tasks()
    dataset = api.get(f"{URL}{dataset['id']}/").json()
    assert (dataset["status"], files_left(settings)) == ("failed", [])
    assert "a.tsv" in dataset["error"]


def test_skipped_flagged_cleaned_and_split(api, stored):
    dataset = {
        "id": stored.dataset(tsv([*PAIRS, PAIRS[0], ("We see it", "We see it"), ("Lonely", "")])).pk
    }
    base = f"{URL}{dataset['id']}/"
    assert api.get(base).json()["skipped"] == {"no target": 1}
    assert api.get(f"{base}skipped/").json()["results"] == [
        {"position": 84, "reason": "no target", "excerpt": "Lonely"}
    ]
    assert [row["source"] for row in rows(api, dataset, "?flag=untranslated")] == ["We see it"]
    assert len(rows(api, dataset, "?q=GRÜNE")) == 20

    cleaned = api.post(f"{base}clean/", {"drop": ["duplicate", "untranslated"]}).json()
    assert [tuple(row.values()) for row in rows(api, cleaned)] == PAIRS
    train, test = api.post(f"{URL}{cleaned['id']}/split/", {"dev": 0, "test": 10}).json()
    assert (train["part"], test["part"], train["segments"] + test["segments"]) == (
        "train",
        "test",
        80,
    )
    assert "leaves none" in api.post(f"{base}split/", {"test": 500}).json()["detail"]
    assert api.get(base).json()["segments"] == 82


def test_sources_download_as_a_line_each(api, download):
    table = 'en,de\n"Two\r\nlines",Zwei\nA\u2028B,C\n- Grüße,Gruß\n'
    dataset = post(api, file=file("a.csv", table)).json()
    assert download(f"{URL}{dataset['id']}/sources/") == "Two lines\nA B\n- Grüße\n"
