"""The API for runs and severity maps, and the OpenAPI schema."""

import pytest
from django.core.management import call_command

from jobs.models import Run, SeverityMap

WEIGHTS = {"correct": 1, "minor": 0, "major": -1, "critical": -2}


@pytest.mark.parametrize(
    ("change", "field", "message"),
    [
        ({"betta": 0.1}, "betta", "did you mean beta?"),
        ({"beta": -1}, "beta", "greater than 0"),
        ({"test": [999]}, "test.0", "no dataset 999"),
        ({"test": [10**30]}, "test.0", "no dataset"),
        ({"target_lang": "fr"}, "train", "“pairs.tsv” is en → de, but the run translates en → fr"),
        ({"model": "run:1"}, "model", "not a finished run"),
    ],
)
def test_a_bad_spec_gets_400_naming_the_field(api, stored, change, field, message):
    response = api.post("/api/v1/runs/", {"name": "x", "spec": stored.spec(**change)})
    assert response.status_code == 400
    assert message in response.json()["spec"][field][0]
    assert not Run.objects.exists()


def test_launching_pins_the_severity_weights(api, stored):
    severity_map = api.post("/api/v1/severity-maps/", {"name": "mine", **WEIGHTS}).json()
    run = stored.run(method="ppo", reward={"metric": "reference_spans", "severity_map": "mine"})
    assert (
        api.patch(f"/api/v1/severity-maps/{severity_map['id']}/", {"correct": 5}).status_code == 200
    )
    assert Run.objects.get(pk=run.pk).pins["severity_maps"] == {"mine": WEIGHTS}


def test_the_papers_maps_are_built_in_and_cannot_be_changed(api_of, admin_user):
    api = api_of(admin_user)
    maps = {
        row["name"]: [row[name] for name in WEIGHTS]
        for row in api.get("/api/v1/severity-maps/").json()["results"]
    }
    assert maps == {
        "graded": [8, 4, 2, 1],
        "mqm": [0, -1, -5, -25],
        "reversed_mqm": [25, 5, 1, 0],
        "reversed_graded": [-1, -2, -4, -8],
        "binary": [1, -1, -1, -1],
    }
    assert api.delete(f"/api/v1/severity-maps/{SeverityMap.objects.first().pk}/").status_code == 403


@pytest.mark.parametrize(
    "change",
    [{"name": "graded"}, {"major": "NaN"}, {"major": "inf"}, dict.fromkeys(WEIGHTS, 1)],
)
def test_a_bad_severity_map_is_refused(api, change):
    assert (
        api.post("/api/v1/severity-maps/", {"name": "mine", **WEIGHTS} | change).status_code == 400
    )


def test_a_queued_run_and_its_dataset_cannot_be_deleted(api, stored):
    run = stored.run("Needy")
    assert "Needy" in api.delete(f"/api/v1/datasets/{run.spec['train']}/").json()["detail"]
    assert "cancel this run" in api.delete(f"/api/v1/runs/{run.pk}/").json()["detail"]


def test_a_run_cannot_be_deleted_while_a_resumable_run_starts_from_its_model(api, stored):
    first, second = stored.run(), stored.run("Follower")
    Run.objects.update(status="cancelled")
    Run.objects.filter(pk=second.pk).update(pins={"models": {f"run:{first.pk}": {}}})
    assert "Follower" in api.delete(f"/api/v1/runs/{first.pk}/").json()["detail"]
    Run.objects.update(status="succeeded")
    assert api.delete(f"/api/v1/runs/{first.pk}/").status_code == 204


def test_the_schema_is_valid_and_describes_every_option(api, tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")
    schemas = api.get("/api/v1/schema/?format=json").json()["components"]["schemas"]
    assert schemas["core.DpoMbrSpec"]["properties"]["beta"]["default"] == 0.7
    assert "/static/drf_spectacular_sidecar/" in api.get("/api/v1/docs/").text


def test_a_score_that_is_not_a_number_is_sent_as_null(api, stored):
    result = {"test": 1, "source_lang": "en", "target_lang": "de", "system": "base", "segments": 1}
    result |= {"metric": "chrf", "signature": "", "higher_is_better": True, "trained_on": False}
    run = stored.run()
    Run.objects.update(results=[result | {"score": None}])
    assert api.get(f"/api/v1/runs/{run.pk}/").json()["results"][0]["score"] is None
