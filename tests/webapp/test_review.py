"""Corrections and blind evaluations."""

import random
import time
from urllib.parse import urlencode

import pytest
from lxml import html

from jobs.models import Correction, Dataset
from jobs.services import corrections, runs
from mtcore.analysis.human_eval import RaterScores, analyse_assessment, analyse_preferences
from tests.support.shorthand import marked_spans
from tests.support.texts import TEST, tsv

GOOD = [target for _, target in TEST]
BAD = [f"😀 Fisch {target}" for target in GOOD]


@pytest.fixture
def run(stored):
    return stored.scored(stored.dataset(tsv(TEST)), worse=BAD, better=GOOD)


def test_corrections_export_as_mqm_that_imports_again(api, run, stored, download):
    spans = [
        {"start": 2, "end": 7, "severity": "critical"},
        {"start": 0, "end": 0, "severity": "minor", "missing": "bird"},
    ]
    for number, fields in ((1, {"spans": spans}), (2, {"spans": []}), (3, {"edit": "=" + GOOD[2]})):
        body = {"run": run.pk, "number": number, "system": "worse"} | fields
        assert api.post("/api/v1/corrections/", body).json()["author"] == "owner"
    runs.delete(run)
    for endpoint, name in (("mqm", "back.tsv"), ("jsonl", "back.jsonl")):
        corpus = stored.dataset(download(f"/api/v1/corrections/{endpoint}/"), name).corpus()
        first, second, third = corpus.ratings(range(3))
        annotation = first.annotation(corpus[0])
        assert marked_spans(first.translation, annotation) == [("Fisch", "critical")]
        assert ([omission.text for omission in annotation.omissions], first.rater) == (
            ["bird"],
            "owner",
        )
        assert second.spans == []
        assert "Fisch" in str(marked_spans(third.translation, third.annotation(corpus[2])))
    datasets = api.post("/api/v1/corrections/datasets/").json()
    assert [(dataset["ratings"], dataset["segments"]) for dataset in datasets] == [
        ("spans", 3),
        ("post_edits", 1),
    ]
    assert Dataset.objects.get(pk=datasets[1]["id"]).corpus()[0].reference == "=" + GOOD[2]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"spans": [{"start": 2, "end": 999, "severity": "minor"}]}, "does not fit"),
        ({"edit": BAD[0]}, "nothing is corrected"),
        ({"spans": [], "system": "other"}, "no such translation"),
    ],
)
def test_a_bad_correction_is_refused(api, run, fields, cause):
    body = {"run": run.pk, "number": 1, "system": "worse"} | fields
    assert cause in api.post("/api/v1/corrections/", body).json()["detail"]
    assert not Correction.objects.exists()


def test_only_its_author_deletes_a_correction(api, api_of, run, django_user_model):
    body = {"run": run.pk, "number": 1, "system": "worse", "spans": []}
    other = api_of(django_user_model.objects.create_user("other"))
    own_id, other_id = (
        client.post("/api/v1/corrections/", body).json()["id"] for client in (api, other)
    )
    assert api.post("/api/v1/corrections/", body).json()["id"] == own_id != other_id
    assert other.delete(f"/api/v1/corrections/{own_id}/").status_code == 403


@pytest.mark.parametrize("kind", ["ab", "direct"])
def test_raters_see_no_names_and_their_verdict_is_for_the_right_system(
    api, api_of, run, django_user_model, kind
):
    pk = api.post("/api/v1/evaluations/", {"run": [run.pk], "kind": kind}).json()["id"]
    url, positions = f"/api/v1/evaluations/{pk}/", set()
    for client in (api, api_of(django_user_model.objects.create_user("other"))):
        response = client.get(f"{url}rate/")
        while (item := response.json())["item"]:
            assert "worse" not in response.text
            scores = [20 if "Fisch" in text else 90 for text in item["translations"]]
            positions.add(scores.index(90))
            response = client.post(f"{url}rate/", {"item": item["item"], "scores": scores})
            findings = client.get(f"{url}findings/").json()["findings"]
            assert (findings is None) == bool(response.json()["item"])
    assert positions == {0, 1}
    assert findings["raters"] == {"other": 9, "owner": 9}
    assert findings["verdict"] == "Raters prefer “better” to “worse” (p = 0.004)."  # 2 / 2**9


def test_a_rater_sees_no_names_or_results_before_finishing(
    api, api_of, client, user, run, django_user_model
):
    client.force_login(user)
    [systems] = html.fromstring(client.get(f"/evaluations/new/?run={run.pk}&baseline=1").text).forms
    created = client.post(
        f"/evaluations/new/?run={run.pk}",
        urlencode(systems.form_values()),
        "application/x-www-form-urlencoded",
    )
    url, api_url = created.url, f"/api/v1{created.url}"
    assert api.get(api_url).json()["systems"] == ["better", "worse"]
    first, second = (django_user_model.objects.create_user(name) for name in ("first", "second"))
    item = api_of(first).get(f"{api_url}rate/").json()["item"]
    api_of(first).post(f"{api_url}rate/", {"item": item, "scores": [10, 90]})
    assert "worse" not in client.get(url).text
    assert "worse" in client.post(f"{url}unblind/", follow=True).text
    refused = api.post(f"{api_url}rate/", {"item": item, "scores": [10, 90]})
    assert "you have seen the result" in refused.json()["detail"]

    client.force_login(second)
    assert "worse" not in client.post(f"{url}unblind/", follow=True).text
    assert api_of(second).get(api_url).json()["systems"] == []
    assert api_of(second).get(f"{api_url}findings/").json()["findings"] is None


def test_a_rating_can_be_changed_until_its_rater_has_seen_the_result(api, run):
    body = {"run": [run.pk], "kind": "direct", "segments": 1}
    url = f"/api/v1/evaluations/{api.post('/api/v1/evaluations/', body).json()['id']}/"
    assert api.get(f"{url}findings/").json()["findings"]["segments"] == 0  # it reveals nothing
    item = api.get(f"{url}rate/").json()["item"]

    def rate(score):
        return api.post(f"{url}rate/", {"item": item, "scores": [score, score]}).status_code

    def mean():
        return api.get(f"{url}findings/").json()["findings"]["assessed"][0]["mean"]

    assert [rate(10), rate(20), mean(), rate(30), mean()] == [200, 200, 20, 400, 20]


def test_the_review_page_is_quick_with_a_correction_of_the_largest_size(pages, stored):
    rng = random.Random(0)
    text, edit = (
        " ".join("".join(rng.choices(letters, k=4)) for _ in range(2000))
        for letters in ("abcdefghij", "nopqrstuvw")
    )
    run = stored.scored(stored.dataset(tsv(TEST[:1])), long=[text])
    corrections.save(stored.user, run, 0, 1, "long", None, edit)
    start = time.process_time()
    assert edit in pages.get("/corrections/").text
    assert time.process_time() - start < 2


def test_making_datasets_twice_from_one_page_makes_them_once(pages, run):
    pages.post(f"/runs/{run.pk}/correct/0/1/0/", {"spans": "[]"})
    for _ in range(2):
        pages.post("/corrections/datasets/", {"csrfmiddlewaretoken": "the token of one page"})
    assert Dataset.objects.filter(name="Corrections: spans").count() == 1


def test_the_sign_test_counts_a_segment_once():
    votes = [RaterScores(n, "a", [1, 0]) for n in range(8)] + [RaterScores(8, "a", [0, 1])]
    votes += [RaterScores(0, "b", [1, 0]), RaterScores(1, "b", [0, 1]), RaterScores(9, "b", [0, 0])]
    result = analyse_preferences(votes)
    assert (result.wins, result.ties) == ((7, 1), 2)
    assert result.p_value == pytest.approx(2 * (1 + 8) / 2**8)


def test_a_strict_and_a_lenient_rater_agree_after_standardisation():
    first, second = analyse_assessment(
        [RaterScores(1, "harsh", [10, 30]), RaterScores(2, "kind", [90, 100])]
    )
    assert (first.mean, first.z, second.mean, second.z) == (50, -1, 65, 1)
    assert (second.by_rater, second.p_value) == ({"harsh": 30, "kind": 100}, 0.5)
