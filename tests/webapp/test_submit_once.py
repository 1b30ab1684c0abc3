"""A form that is submitted twice."""

from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.models import Dataset, Run
from jobs.services import runs
from tests.support.forms import submitted_fields
from tests.support.texts import TEST, TRAIN, tsv

PAGE = {"csrfmiddlewaretoken": "the token of one rendered page"}


def test_launching_twice_makes_one_run_and_a_changed_or_new_form_makes_another(pages, stored):
    url = f"/runs/new/?clone={stored.run().pk}"
    fields = submitted_fields(pages.get(url).text)
    first, second = (pages.post("/runs/new/", fields) for _ in range(2))
    assert (second.url, Run.objects.count()) == (first.url, 2)
    assert "already been sent" in pages.get(second.url).text
    pages.post("/runs/new/", fields | {"seed": "5"})
    pages.post("/runs/new/", submitted_fields(pages.get(url).text))
    assert Run.objects.count() == 4


def test_importing_twice_makes_one_dataset_unless_the_file_has_changed(pages):
    def upload(pairs):
        file = SimpleUploadedFile("pairs.tsv", tsv(pairs).encode())
        fields = {"file": file, "source_lang": "en", "target_lang": "de"}
        return pages.post("/datasets/new/", PAGE | fields).url

    assert upload(TRAIN) == upload(TRAIN) != upload(TRAIN[::-1])
    assert [dataset.segments for dataset in Dataset.objects.all()] == [len(TRAIN)] * 2


def test_a_refused_form_can_be_sent_again(pages, stored):
    run = stored.run(test=[stored.dataset(tsv(TEST)).pk])
    refused = pages.post(f"/runs/{run.pk}/delete/", PAGE, follow=True)
    assert "before deleting" in refused.text
    runs.cancel(run)
    for _ in range(2):
        assert pages.post(f"/runs/{run.pk}/delete/", PAGE).url == "/"
    assert not Run.objects.exists()
