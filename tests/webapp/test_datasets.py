"""Uploading, reading, downloading, cleaning, splitting and merging datasets."""

import gzip
import os
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from jobs.models import Dataset, DataTask
from jobs.services import datasets
from jobs.worker import reaper
from mtcore.data.corpus import side_file
from mtcore.data.writers import xlsx
from mtcore.data.writers.registry import OUTPUT_FORMATS
from tests.support.file_content import zip_bytes
from tests.support.texts import PAIRS, rated_jsonl, tsv

URL = "/api/v1/datasets/"
LANGUAGES = {"source_lang": "EN", "target_lang": "deu_Latn"}
AMBIGUOUS_TSV = "left\tmiddle\tright\nYes\t1\tJa\nNo\t2\tNein\n"


def file(name, content):
    return SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)


def upload(api, **fields):
    return api.post(URL, LANGUAGES | fields, format="multipart")


def get_rows(api, dataset, query=""):
    return api.get(f"{URL}{dataset['id']}/segments/{query}").json()["results"]


def get_pairs(dataset):
    return [(segment.source, *segment.references) for segment in dataset.corpus()]


def submit(pages, after=None, **fields):
    """Send the upload form, either empty or as the refusal `after` shows it."""
    staged = {"staged": after.context["form"].upload} if after else {}
    return pages.post("/datasets/new/", LANGUAGES | staged | fields)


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


CATALOGUES = {
    "c.po": 'msgid "One"\nmsgstr "Eins"\n',
    "a.po": 'msgid "Two"\nmsgstr "Zwei"\n\nmsgid "Alone"\nmsgstr ""\n',
    "b.po": 'msgid "Three"\nmsgstr "Drei"\n',
}


@pytest.mark.parametrize("files", [CATALOGUES, {"all.zip": zip_bytes(CATALOGUES)}])
def test_several_files_or_a_zip_of_them_make_one_dataset(api, pages, files):
    pk = upload(api, file=[file(*item) for item in files.items()]).json()["id"]
    submit(pages, file=[file(*item) for item in files.items()])
    pairs = [("One", "Eins"), ("Two", "Zwei"), ("Three", "Drei")]
    assert list(map(get_pairs, Dataset.objects.all())) == [pairs, pairs]
    [skipped] = api.get(f"{URL}{pk}/skipped/").json()["results"]
    assert (skipped["file"], skipped["excerpt"]) == ("a.po", "Alone")
    assert "<td>a.po</td>" in pages.get(f"/datasets/{pk}/skipped/").text


def test_an_upload_whose_files_cannot_all_be_used_is_refused(api, settings):
    two_files = [file("1.en", "Yes\n"), file("2.en", "No\n")]
    refused = upload(api, file=two_files, target_file=file("1.de", "Ja\n"))
    assert "translations of one file" in refused.json()["detail"]
    settings.DATA_UPLOAD_MAX_NUMBER_FILES = 2
    refused = upload(api, file=[file(*item) for item in CATALOGUES.items()])
    assert "at most 2 files" in refused.json()["detail"]
    assert (Dataset.objects.count(), stored_files(settings)) == (0, [])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"file": "Yes\nNo\n", "target_lang": "xx"}, {"target_file": "Ja\nNein\n"}),
        ({"file": "Yes\nNo\n", "target_file": "Ja\n"}, {"target_file": "Ja\nNein\n"}),
        ({"file": "Yes\n", "target_file": "Ja\nNein\n"}, {"file": "Yes\nNo\n"}),
        ({"target_file": "Ja\nNein\n"}, {"file": "Yes\nNo\n"}),
    ],
)
def test_a_file_added_or_replaced_after_a_refusal_is_used(pages, settings, first, second):
    def with_files(fields):
        return {
            name: file(f"{name}.txt", value) if "file" in name else value
            for name, value in fields.items()
        }

    submit(pages, after=submit(pages, **with_files(first)), **with_files(second))
    assert get_pairs(Dataset.objects.get()) == [("Yes", "Ja"), ("No", "Nein")]
    assert not list((settings.ERRATA_HOME / "uploads").iterdir())


def test_a_refused_file_is_kept_only_while_an_option_can_mend_it(pages, settings):
    assert "not well-formed" in submit(pages, file=file("a.tmx", "<tmx><body>")).text
    assert (Dataset.objects.count(), stored_files(settings)) == (0, [])

    def refusal():
        return submit(pages, file=file("a.tsv", "en\tde\nGreetings\tGrüße\n".encode("cp1252")))

    submit(pages, after=refusal(), discard="")
    assert stored_files(settings) == []

    refusal()
    killed_upload = settings.ERRATA_HOME / "uploads" / "tmp1.upload.tsv"
    killed_upload.touch()
    for path in killed_upload.parent.iterdir():
        os.utime(path, (0, 0))
    answered = refusal()
    reaper.delete_leftovers()
    assert len(stored_files(settings)) == 1
    submit(pages, after=answered, encoding="windows-1252")
    assert get_pairs(Dataset.objects.get()) == [("Greetings", "Grüße")]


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


@pytest.mark.parametrize("prefix", ["", "/api/v1"])
def test_a_failed_import_leaves_the_list_once_its_owner_has_seen_why(
    api, api_of, pages, stored, admin_user, monkeypatch, prefix
):
    monkeypatch.setattr(datasets, "_REQUEST_SECONDS", -1)
    files = [file("a.zip", zip_bytes({"broken.tmx": "<tmx><body>"}))]
    pk = upload(api, file=files).json()["id"]
    stored.run_data_tasks()
    assert api_of(admin_user).get(f"{URL}{pk}/").json()["status"] == "failed"
    assert api.get(URL).json()["count"] == 1 and "a.zip" in pages.get("/datasets/").text

    for _ in range(2):  # A reload still shows the cause.
        assert "truncated" in pages.get(f"{prefix}/datasets/{pk}/").text
        reaper.delete_leftovers()
    assert api.get(URL).json()["count"] == 0 and "a.zip" not in pages.get("/datasets/").text
    Dataset.objects.update(error_seen=timezone.now() - timedelta(days=1))
    reaper.delete_leftovers()
    assert not Dataset.objects.exists()


@pytest.mark.parametrize(("deaths", "names"), [(1, ["arrow", "side-checks"]), (3, [])])
def test_a_worker_killed_during_an_import_leaves_no_file(
    api, stored, settings, monkeypatch, deaths, names
):
    monkeypatch.setattr(datasets, "_REQUEST_SECONDS", -1)
    pk = upload(api, file=file("a.zip", zip_bytes({"a.tsv": tsv(PAIRS)}))).json()["id"]
    dataset = Dataset.objects.get(pk=pk)
    for death in range(deaths):
        DataTask.claim(dataset.task_id, progress=0.5)
        side_file(dataset.path, f"import-{death}").mkdir()
        (side_file(dataset.path, f"import-{death}") / "parallel").touch()
        side_file(dataset.path, f"checks.side-partial-{death}").touch()
        DataTask.objects.update(lease_until=timezone.now() - timedelta(seconds=5))
        reaper.requeue_lost_jobs()
    stored.run_data_tasks()
    assert sorted(path.suffix[1:] for path in stored_files(settings)) == names
    assert api.get(f"{URL}{pk}/").json()["error"] == ("" if names else "its worker died 3 times")
    assert api.get(URL).json()["count"] == bool(names)


def test_a_cleaned_copy_of_a_splits_part_keeps_its_role_and_its_siblings(api, pages, stored):
    def clean(part):
        return api.post(f"{URL}{part['id']}/clean/", {"drop": ["duplicate"]}).json()

    def page_of(part):
        return pages.get(f"/datasets/{part['id']}/").text

    def run_query(*parts):
        return "train={}&amp;dev={}&amp;test={}".format(*(part["id"] for part in parts))

    train, dev, test = api.post(f"{URL}{stored.dataset().pk}/split/", {"dev": 5, "test": 5}).json()
    clean_train = clean(train)
    assert (clean_train["part"], clean_train["split"]) == ("train", train["split"])
    assert run_query(clean_train, dev, test) in page_of(clean_train)

    clean_test = clean(test)
    assert clean_test["part"] == "test" and "Train on this" not in page_of(clean_test)
    assert f'href="/datasets/{clean_train["id"]}/">train set' in page_of(clean_test)
    assert run_query(clean_train, dev, clean_test) in page_of(clean_train)


def test_datasets_are_merged_in_order(api, pages, stored):
    older, newer = stored.dataset(tsv(PAIRS[:2]), "a.tsv"), stored.dataset(tsv(PAIRS[2:5]), "b.tsv")
    response = api.post(f"{URL}merge/", {"datasets": [newer.pk, older.pk]})
    assert (response.status_code, response.json()["name"]) == (201, "b.tsv + a.tsv")
    assert get_pairs(Dataset.objects.first()) == PAIRS[2:5] + PAIRS[:2]
    pages.post("/datasets/merge/", {"datasets": [newer.pk, older.pk], "name": "Both"})
    assert get_pairs(Dataset.objects.get(name="Both")) == PAIRS[:5]

    rated = [stored.dataset(rated_jsonl(PAIRS[:2], has), "r.jsonl") for has in (True, False)]
    merged = api.post(f"{URL}merge/", {"datasets": [dataset.pk for dataset in rated]}).json()
    assert get_rows(api, merged) == [row for one in rated for row in get_rows(api, {"id": one.pk})]


def test_datasets_that_do_not_fit_together_are_not_merged(api, pages, stored, monkeypatch):
    pairs, more, sources = stored.dataset(), stored.dataset(), stored.dataset("One\n", "a.txt")
    french = upload(api, file=file("fr.tsv", "Yes\tOui\n"), target_lang="fr").json()["id"]
    for ids, message in [
        ([pairs.pk, sources.pk], "“a.txt” holds sources"),
        ([pairs.pk, french], "“fr.tsv” is en → fr"),
        ([pairs.pk, pairs.pk], "two or more different"),
        ([pairs.pk, 999], "no dataset 999"),
        ([pairs.pk, 10**30], "two or more"),
        ([None, [pairs.pk]], "two or more"),
        ({"id": pairs.pk}, "two or more"),
    ]:
        response = api.post(f"{URL}merge/", {"datasets": ids}, format="json")
        assert (response.status_code, message in response.text) == (400, True), response.text
    page = pages.post("/datasets/merge/", {"datasets": [pairs.pk, french]}, follow=True).text
    assert "is en → fr" in page and page.count(" checked") == 2
    assert Dataset.objects.count() == 4

    monkeypatch.setattr(datasets, "_REQUEST_SECONDS", -1)
    merged = api.post(f"{URL}merge/", {"datasets": [pairs.pk, more.pk]}).json()
    api.delete(f"{URL}{more.pk}/")
    stored.run_data_tasks()
    assert "was deleted" in api.get(f"{URL}{merged['id']}/").json()["error"]


def test_a_dataset_downloads_in_each_format(api, pages, stored, body_of, monkeypatch):
    pk = stored.dataset(tsv(PAIRS[:3])).pk
    for name, output in OUTPUT_FORMATS.items():
        assert f'name="format" value="{name}"' in pages.get(f"/datasets/{pk}/").text
        for response in (
            api.get(f"{URL}{pk}/download/{name}/"),
            pages.get(f"/datasets/{pk}/download/?format={name}"),
        ):
            assert response["Content-Disposition"].endswith(f'{output.suffix}"')
            upload(api, file=file(f"again{output.suffix}", body_of(response)))
    assert [get_pairs(dataset) for dataset in Dataset.objects.all()] == [PAIRS[:3]] * 11

    assert "tmx, xliff" in api.get(f"{URL}{pk}/download/pdf/").json()["detail"]
    monkeypatch.setattr(xlsx, "MAX_ROWS", 2)
    assert "holds 2 rows" in api.get(f"{URL}{pk}/download/xlsx/").json()["detail"]
    assert "holds 2 rows" in pages.get(f"/datasets/{pk}/download/?format=xlsx", follow=True).text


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


def test_a_lone_file_of_keys_is_kept_until_its_translation_is_added(pages):
    english, german = file("en.json", '{"ok": "Yes"}'), file("de.json", '{"ok": "Ja"}')
    refused = pages.post("/datasets/new/", LANGUAGES | {"file": english})
    assert "it has keys in place of source texts" in refused.text
    staged = refused.context["form"].upload
    pages.post("/datasets/new/", LANGUAGES | {"staged": staged, "target_file": german})
    assert [(row.source, row.reference) for row in Dataset.objects.get().corpus()] == [
        ("Yes", "Ja")
    ]
