"""Launching sweeps, and their tables of results."""

import pytest

from jobs.models import Run, Sweep
from mtcore.reporting import results
from mtcore.reporting.results import Result, Summary


def launch(api, stored, **body):
    return api.post("/api/v1/sweeps/", {"spec": stored.spec(), **body})


def finish_runs_with_scores(score_of):
    for run in Run.objects.all():
        shared = {"test": "held-out", "metric": "chrf", "trained_on": True, "signature": ""}
        shared |= {"source_lang": "en", "target_lang": "de", "higher_is_better": True}
        run.results = [
            Result(system="base", score=50, segments=1, **shared),
            Result(system="tuned", score=score_of(run.spec), segments=1, **shared),
        ]
        run.status = "succeeded"
        run.summary = Summary(verdict="", tests=[], kept_step=1)
        run.save()


def table_texts(pages, response):
    [table] = pages.get(f"/sweeps/{response.json()['id']}/").context["tables"]
    return [table.header, *([cell.text for cell in row] for row in table.rows)]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"beta": [0.1, -1]}, "with beta -1: the value must be greater than 0"),
        ({"betta": [0.1]}, "did you mean beta?"),
        ({"beta": [0.1, 0.1]}, "the same value twice"),
        ({"seed": list(range(20)), "samples": list(range(2, 22))}, "400 runs"),
        ({"beta": 0.1}, "a list of values"),
        ({}, "at least one option"),
    ],
)
def test_an_invalid_grid_starts_no_run(api, stored, grid, message):
    response = launch(api, stored, grid=grid)
    assert (response.status_code, message in response.text) == (400, True)
    assert not (Run.objects.exists() or Sweep.objects.exists())


def test_one_option_is_shown_as_a_list_with_the_baseline_and_the_spread_over_seeds(
    api, stored, pages
):
    response = launch(api, stored, grid={"beta": [0.1, 0.5], "seed": [0, 1, 2]})
    finish_runs_with_scores(lambda spec: 50 + 10 * spec["beta"] + spec["seed"])
    assert table_texts(pages, response) == [
        ["β", "chrF†"],
        ["Baseline", "50.0"],
        ["0.1", "52.0 ± 1.0"],
        ["0.5", "56.0 ± 1.0"],
    ]


def test_runs_that_kept_different_segments_are_not_ranked(api, stored, pages, download):
    response = launch(api, stored, grid={"beta": [0.1, 0.5]})
    finish_runs_with_scores(lambda spec: 60 + spec["beta"])
    for row, run in enumerate(Run.objects.all()):
        fields = {"test": "held-out", "systems": [], "span_metric": None, "gain_metric": None}
        run.summary.tests = [
            results.TestSummary(**fields, **results.TestSummary.left_out_fields([row]))
        ]
        run.save()
    page = pages.get(f"/sweeps/{response.json()['id']}/")
    assert "These scores cannot be compared" in page.text
    assert "textbf" not in download(f"/api/v1/sweeps/{response.json()['id']}/latex/")


def test_two_options_are_shown_as_a_grid(api, stored, pages, download):
    response = launch(api, stored, preset="pairs")
    finish_runs_with_scores(lambda spec: len(spec["pairs"]) + spec["samples"])
    assert table_texts(pages, response)[:3] == [
        ["Pairs", "Samples 8", "Samples 16", "Samples 32"],
        ["bw", "10.0", "18.0", "34.0"],
        ["bmw", "11.0", "19.0", "35.0"],
    ]
    url = f"/api/v1/sweeps/{response.json()['id']}"
    assert "textbf" not in download(f"{url}/latex/")  # no cell beats the base model
    finish_runs_with_scores(lambda spec: 20 + len(spec["pairs"]) + spec["samples"])
    assert r"\textbf{55.0}" in download(f"{url}/latex/")
    assert len(download(f"{url}/csv/").splitlines()) == 1 + 12 * 2


@pytest.mark.parametrize(
    ("preset", "count"), [("beta", 5), ("severity_maps", 5), ("algorithms", 4)]
)
def test_each_preset_launches_and_can_be_cancelled_and_deleted(api, stored, preset, count):
    spec = {name: value for name, value in stored.spec().items() if name != "method"}
    url = f"/api/v1/sweeps/{launch(api, stored, preset=preset, spec=spec).json()['id']}/"
    assert len({str(run.spec) for run in Run.objects.all()}) == count
    assert "cancel this run" in api.delete(url).json()["detail"]
    assert {run["status"] for run in api.post(f"{url}cancel/").json()["runs"]} == {"cancelled"}
    assert api.delete(url).status_code == 204
    assert not Run.objects.exists()


def test_a_cell_that_lacks_a_seed_says_how_many_it_has(api, stored, pages, download):
    response = launch(api, stored, grid={"beta": [0.1, 0.5, 0.9], "seed": [0, 1, 2]})
    finish_runs_with_scores(lambda spec: 50 + spec["seed"])
    for beta, seed in ((0.5, 0), (0.9, 0), (0.9, 1)):
        Run.objects.filter(cell__beta=beta, cell__seed=seed).update(status="failed", results=[])
    [table] = pages.get(f"/sweeps/{response.json()['id']}/").context["tables"]
    assert [(cell.text, cell.note) for _, cell in table.rows[1:]] == [
        ("51.0 ± 1.0", ""),
        ("51.5 ± 0.7", "2 of 3 seeds"),
        ("52.0", "1 of 3 seeds"),
    ]
    assert "2 of 3 seeds" in download(f"/api/v1/sweeps/{response.json()['id']}/latex/")


def test_the_systems_of_a_score_sweep_are_not_averaged(api, stored, pages):
    systems = {name: stored.dataset("Ja", "out.txt").pk for name in ("A", "B")}
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "systems": systems}
    spec["test"] = [stored.dataset("en\tde\nYes\tJa").pk]
    response = launch(api, stored, spec=spec, grid={"span_metric": [None, "reference_spans"]})
    finish_runs_with_scores(lambda spec: 70)
    for run in Run.objects.all():
        for result, name in zip(run.results, systems, strict=True):
            result.system = name
        run.summary.kept_step = None
        run.save()
    assert table_texts(pages, response) == [
        ["System", "Span metric null", "Span metric reference_spans"],
        ["A", "50.0", "50.0"],
        ["B", "70.0", "70.0"],
    ]


def test_a_runs_name_spells_its_values_as_the_grid_does(api, stored):
    grid = {"max_sources": [None], "guard.enabled": [False], "metrics": [["ter"]], "pairs": ["bw"]}
    launch(api, stored, name="Mine", grid=grid)
    expected = 'Mine: max_sources null, guard.enabled false, metrics ["ter"], pairs bw'
    assert Run.objects.get().name == expected
