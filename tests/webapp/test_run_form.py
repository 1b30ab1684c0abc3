"""The form that launches a run."""

import json
import shlex

import pytest

from jobs.models import Run
from mtcore.config.presets import PRESETS
from mtcore.methods import METHODS, parse_spec


def as_submitted(response, **changes):
    """What a browser sends for the form as it is shown."""
    form = response.context["form"]
    values = {field.name: field.value() for field in form if field.value() is not None}
    return values | {"shown_method": form.initial["method"]} | changes


@pytest.mark.parametrize("preset", PRESETS)
def test_the_form_for_a_preset_gives_the_spec_of_that_preset(pages, stored, preset):
    train = stored.dataset().pk
    data = as_submitted(
        pages.get(f"/runs/new/?preset={preset}&train={train}"), show="call", name="it's $HOME"
    )
    body = json.loads(shlex.split(pages.post("/runs/new/", data).context["curl_command"])[-1])
    required_options = {
        "source_lang": "en",
        "target_lang": "de",
        "train": train,
        "model": body["spec"]["model"],
    }
    assert parse_spec(body["spec"]) == parse_spec({"preset": preset} | required_options)
    assert body["name"] == "it's $HOME"


@pytest.mark.parametrize(
    "method", [name for name in METHODS if name not in ("sft", "score", "annotator")]
)
def test_choosing_a_method_keeps_what_was_typed(pages, method):
    form = pages.post(
        "/runs/new/", as_submitted(pages.get("/runs/new/"), method=method, model="a/b", seed="7")
    ).context["form"]
    assert (form.spec_class, form["model"].value(), form["seed"].value(), form.errors) == (
        METHODS[method],
        "a/b",
        "7",
        {},
    )


def test_a_clone_has_the_same_spec(pages, stored):
    run = stored.run(
        test=[stored.dataset().pk],
        utility={"chrf": 1, "bleu": 0.5},
        decode="greedy",
        guard={"enabled": False},
        prompt="Übersetze:\n{source}",
        metrics=["ter"],
        learning_rate=1e-5,
    )
    assert (
        pages.post("/runs/new/", as_submitted(pages.get(f"/runs/new/?clone={run.pk}"))).status_code
        == 302
    )
    assert Run.objects.first().spec == run.spec
    assert Run.objects.count() == 2


def test_errors_are_attached_to_their_fields(pages, stored):
    form_page = pages.get("/runs/new/?preset=self_improve")
    response = pages.post("/runs/new/", as_submitted(form_page, beta="0,7", **{"guard.size": "0"}))
    assert set(response.context["form"].errors) == {
        "train",
        "beta",
        "guard.size",
        "source_lang",
        "target_lang",
    }
    assert response.context["form"].has_advanced_errors()


def test_the_form_estimates_memory_before_any_data_is_chosen(pages, tiny):
    fields = {
        "shown_method": "sft",
        "method": "sft",
        "model": tiny("t5").name,
        "show": "launch_info",
    }
    memory = pages.post("/runs/new/", fields).context["memory"]
    size = (tiny("t5") / "model.safetensors").stat().st_size
    assert memory["parts"]["gradients and optimiser"] == 3 * size


def test_choosing_the_annotator_method_swaps_the_translator_for_an_encoder(pages):
    data = as_submitted(pages.get("/runs/new/"), method="annotator", seed="7")
    form = pages.post("/runs/new/", data).context["form"]
    assert ("MiniLM" in form["model"].value(), form["seed"].value()) == (True, "7")
