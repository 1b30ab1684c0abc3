"""A translation memory that grows, and a model that is trained further on it."""

import pytest
from sacrebleu import corpus_bleu

from jobs.models import Run
from jobs.models.base import Status
from jobs.services import runs
from jobs.worker.index_translations import index_translations
from mtcore.config.pins import Pins
from mtcore.methods import parse_spec
from mtcore.pipelines.dispatch import execute
from mtcore.reporting.reporter import Reporter
from mtcore.run.context import RunContext
from mtcore.runtime.cache import Cache
from tests.support.forms import submitted_fields
from tests.support.texts import PAIRS, tsv

# No two of these are near-duplicates, so a split can put each row in any part.
MEMORY = [
    (
        " ".join("".join(chr(97 + int(digit)) for digit in str(n**7 % p)) for p in (99991, 7919)),
        target,
    )
    for n, (_, target) in enumerate(PAIRS * 2, 100)
]


def rows(api, dataset):
    results = api.get(f"/api/v1/datasets/{dataset['id']}/segments/?limit=1000").json()["results"]
    return [(row["source"], row["reference"]) for row in results]


def split(api, dataset, **options):
    response = api.post(f"/api/v1/datasets/{dataset.pk}/split/", options, format="json")
    assert response.status_code == 201, response.text
    return {part["part"]: part for part in response.json()}


def finish(stored, tmp_path, **options):
    """Execute a run in this process, which is much quicker than a worker's child process."""
    quick = {"method": "sft", "max_steps": 1, "max_length": 4, "decode": "greedy"}
    run = Run.claim(stored.run(**quick, guard={"enabled": False}, **options).pk)
    run.folder.root.mkdir(parents=True)
    spec, pins = parse_spec(run.spec), Pins.model_validate(run.pins)
    cache, reporter = Cache(tmp_path / "cache"), Reporter(lambda _: None)
    finished = execute(RunContext.create(spec, pins, run.folder, cache, reporter))
    index_translations(run, len(finished.summary.tests))
    run.status, run.results, run.summary = Status.SUCCEEDED, finished.results, finished.summary
    run.save()
    return run


def test_splitting_a_memory_that_has_grown_keeps_earlier_rows_in_their_parts(api, stored):
    memory = stored.dataset(tsv(MEMORY[:100]))
    unused, before = (split(api, memory, dev=10, test=20, seed=seed) for seed in (0, 1))
    assert rows(api, unused["test"]) != rows(api, before["test"])
    stored.run(train=before["train"]["id"])
    split(api, memory, seed=2)

    near_duplicate = (rows(api, before["test"])[0][0] + "s", "Neu")
    grown = stored.dataset(tsv([*MEMORY[::-1], near_duplicate]))
    after = split(api, grown, test=30)
    for part in ("train", "dev", "test"):
        assert set(rows(api, before[part])) <= set(rows(api, after[part]))
    assert near_duplicate in rows(api, after["test"])
    assert [after[part]["segments"] for part in ("train", "dev", "test")] == [121, 10, 30]
    assert "20 of these rows were in the test set" in after["test"]["notes"][0]
    assert split(api, grown, test=5)["test"]["segments"] == 21
    assert split(api, grown, test=5, keep_earlier_parts=False)["test"]["segments"] == 5


def test_no_score_counts_a_segment_that_an_ancestor_trained_on(api, pages, stored, tmp_path):
    before = split(api, stored.dataset(tsv(MEMORY[:100])), dev=5, test=5)
    ids = {part: dataset["id"] for part, dataset in before.items()}
    first = finish(stored, tmp_path, train=ids["train"], dev=ids["dev"], test=[ids["test"]])
    trained = set(rows(api, before["train"]))
    # A split that was made elsewhere does not know the earlier one.
    after = split(api, stored.dataset(tsv(MEMORY)), dev=0, test=40, keep_earlier_parts=False)
    test_id, test_rows = after["test"]["id"], rows(api, after["test"])
    model = f"run:{first.pk}"
    response = api.post(
        "/api/v1/runs/", {"spec": stored.spec(model=model, test=[ids["train"]])}, format="json"
    )
    assert "trained on every segment" in response.json()["spec"]["test.0"][0]

    second = finish(stored, tmp_path, model=model, train=after["train"]["id"], test=[test_id])
    runs.delete(first)
    unseen = {number: row for number, row in enumerate(test_rows, 1) if row not in trained}
    left_out = 40 - len(unseen)
    assert 10 < left_out < 30
    shown = api.get(f"/api/v1/runs/{second.pk}/translations/").json()["results"]
    assert {row["number"]: row["segment"]["source"] for row in shown} == {
        number: source for number, (source, _) in unseen.items()
    }
    page = pages.get(f"/runs/{second.pk}/").text
    assert f"An earlier run trained on {left_out} of the 40 segments" in page
    assert f"Not scored: {left_out} segments" in page

    # The vendor is wrong on the rows that are left out, and on the last row that is kept.
    last = max(unseen)
    texts = [
        target if number in unseen and number != last else "Falsch."
        for number, (_, target) in enumerate(test_rows, 1)
    ]
    test = second.datasets.get(pk=test_id)
    vendor = stored.scored(test, right=[target for _, target in test_rows], vendor=texts)
    query = f"run={second.pk}&run={vendor.pk}"
    systems = api.get(f"/api/v1/compare/?{query}").json()["comparison"]["systems"]
    query += f"&baseline={len(systems) - 2}&focus={len(systems) - 1}"
    comparison = api.get(f"/api/v1/compare/?{query}").json()["comparison"]
    references = [target for _, target in unseen.values()]
    expected = corpus_bleu([texts[number - 1] for number in unseen], [references]).score
    assert comparison["systems"][-1]["scores"]["bleu"]["score"] == pytest.approx(expected)
    assert comparison["segments"] == len(unseen)
    assert f"the same {len(unseen)} of the 40 segments" in comparison["warnings"][0]
    assert [regression["number"] for regression in comparison["regressions"]] == [last]
    evaluation = {"run": [second.pk, vendor.pk], "kind": "direct"}
    assert api.post("/api/v1/evaluations/", evaluation, format="json").status_code == 201


def test_train_further_proposes_only_what_can_be_launched(pages, stored, tmp_path):
    sources = stored.dataset("\n".join(source for source, _ in MEMORY[:20]), "sources.txt").pk
    seen, unseen = (stored.dataset(tsv(rows)).pk for rows in (MEMORY[20:25], MEMORY[30:35]))
    run = finish(stored, tmp_path, train=seen)
    # As a run without references, on a model whose earlier runs trained on one of its test sets.
    Run.objects.filter(pk=run.pk).update(spec=run.spec | {"train": sources, "test": [seen, unseen]})
    page = pages.get(f"/runs/new/?after={run.pk}").text
    assert "is left out, because" in page
    assert pages.post("/runs/new/", submitted_fields(page)).status_code == 302
    spec = Run.objects.first().spec
    assert (spec["method"], spec["model"], spec["test"]) == ("dpo_mbr", f"run:{run.pk}", [unseen])


def test_the_run_form_takes_weights_and_a_clone_keeps_their_order(pages, stored):
    first, second, third = (stored.dataset(tsv(PAIRS[n : n + 9])).pk for n in (0, 10, 20))
    run = stored.run(more_train=[first, {"data": third, "weight": 0.25}, second])
    fields = submitted_fields(pages.get(f"/runs/new/?clone={run.pk}").text)
    assert pages.post("/runs/new/", fields).status_code == 302
    assert Run.objects.first().spec == run.spec

    weights = {f"more_train-weight-{first}": "3", f"more_train-weight-{third}": "1"}
    pages.post("/runs/new/", fields | weights)
    assert Run.objects.first().spec["more_train"] == [{"data": first, "weight": 3}, third, second]
    refused = pages.post("/runs/new/", fields | {f"more_train-weight-{first}": "0,5"})
    assert list(refused.context["form"].errors) == ["more_train"]
    assert submitted_fields(refused.text)[f"more_train-weight-{first}"] == ["0,5"]
    switched = submitted_fields(pages.post("/runs/new/", fields | {"preset": "adapt"}).text)
    assert switched["more_train"] == fields["more_train"]
    assert switched[f"more_train-weight-{third}"] == ["0.25"]
