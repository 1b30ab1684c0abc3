"""The form that launches a run."""

import json
import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobs.models import Run, SeverityMap
from jobs.services import runs
from mtcore.config.presets import PRESETS
from mtcore.core.errors import SpecError
from mtcore.methods import METHODS, parse_spec
from mtcore.metrics import METRICS
from tests.support.forms import submitted_fields
from tests.support.texts import PAIRS, tsv
from webapp.forms.pydantic_fields import list_options, nest_values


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
    assert response.context["form"].opens_advanced()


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


def shown_spec(pages, fields):
    command = pages.post("/runs/new/", fields | {"show": "call"}).context["curl_command"]
    return json.loads(shlex.split(command)[-1])["spec"]


def option_values(option, ids):
    """A strategy for an option's values. It is derived from the schema, as the form is."""
    schema, dataset = option.schema, st.sampled_from(ids)
    text = st.text("a ß<\"'&😀\n\r\t", min_size=1, max_size=5)
    datasets = st.lists(dataset, unique=True, min_size=1, max_size=3)
    pair = {"source_lang": st.just("fr"), "target_lang": st.just("pt-BR"), "test": datasets}
    weights = st.dictionaries(st.sampled_from(list(METRICS)), st.floats(0.1, 9), min_size=1)
    special = {
        "source_lang": st.sampled_from(["en", "zh-Hant"]),
        "target_lang": st.sampled_from(["de", "pt-BR"]),
        "prompt": st.tuples(text, text).map("{source}".join),
        "annotator_name": st.text("a .-", max_size=5),
        "test": datasets,
        "systems": st.dictionaries(text, dataset, min_size=1, max_size=3),
        "more_train": st.lists(
            st.fixed_dictionaries({"data": dataset, "weight": st.floats(0.001, 100) | st.just(1)}),
            unique_by=lambda item: item["data"],
        ),
        "other_pairs": st.lists(st.fixed_dictionaries(pair), max_size=2),
        "demonstrations": st.lists(
            st.fixed_dictionaries({"source": text, "translation": text}), max_size=2
        ),
        "reward.severity_map": st.sampled_from(["graded", "mqm"]),
    }
    low = schema.get("minimum", schema.get("exclusiveMinimum", 0))
    high = schema.get("maximum", schema.get("exclusiveMaximum", 10**9))
    if option.name in special:
        values = special[option.name]
    elif "x-json" in schema:
        values = st.sampled_from(list(METRICS)) | weights
    elif "x-choice" in schema:
        values = dataset
    elif "enum" in schema:
        values = st.sampled_from(schema["enum"])
    elif schema["type"] == "array":
        values = st.lists(st.sampled_from(schema["items"]["enum"]), min_size=1, max_size=4)
    else:
        values = {
            "string": text,
            "boolean": st.booleans(),
            "integer": st.integers(int(low), int(high)),
            "number": st.floats(low, high),
        }[schema["type"]]
    return values | st.just("none") if option.takes_null else values


@st.composite
def valid_specs(draw, method, ids):
    options = list_options(METHODS[method])
    needed = ("test", "metric_options.annotator.model")
    values = {
        option.name: draw(
            st.just(ids[0]) if option.name == "train" else option_values(option, ids[1:])
        )
        for option in options
        if option.required or option.name in needed or draw(st.booleans())
    }
    while True:  # options that do not fit together are dropped
        try:
            return parse_spec({"method": method} | nest_values(options, values))
        except SpecError as error:
            faulty = [name for name in values if name.endswith(tuple(error.problems))]
            assert faulty, error
            fallbacks = {"test": [ids[1]], "reward.metric": "reference_spans"}
            values |= {name: fallbacks.get(name) for name in faulty}


@pytest.mark.parametrize("method", METHODS)
def test_any_valid_spec_survives_the_form_unchanged(pages, stored, method):
    run = stored.run()
    ids = [run.spec["train"], *(stored.dataset(checked=False).pk for _ in range(3))]

    @settings(max_examples=4, suppress_health_check=list(HealthCheck))
    @given(valid_specs(method, ids))
    def check(spec):
        Run.objects.filter(pk=run.pk).update(spec=spec.model_dump(mode="json"))
        fields = submitted_fields(pages.get(f"/runs/new/?clone={run.pk}").text)
        # Comparing JSON also compares the order of keys.
        expected = spec.model_dump_json()
        assert parse_spec(shown_spec(pages, fields)).model_dump_json() == expected
        # The visible fields alone carry everything but unusual white space.
        if all(space not in expected for space in (r"\r", r"\n", r"\t", '" ', ' "')):
            visible = parse_spec(shown_spec(pages, fields | {"draft": ""}))
            assert visible.model_dump_json() == expected

    check()


def test_a_clone_differs_only_in_what_is_changed(pages, stored):
    weights = {"correct": 1, "minor": 0, "major": -3, "critical": -30}
    severity_map = SeverityMap.objects.create(name="steep", **weights)
    spec = stored.spec(
        method="ppo",
        reward={"metric": "reference_spans", "severity_map": "steep"},
        max_sources=None,
        metrics=["ter", "bleu"],
        test=[stored.dataset(tsv(PAIRS[n : n + 5])).pk for n in (0, 5)],
    )
    run = runs.launch(stored.user, "First try", spec, queue="cpu", priority=7)
    severity_map.delete()

    def clone(**changes):
        page = pages.get(f"/runs/new/?clone={run.pk}").text
        assert "<bdi>First try</bdi>" in page
        assert pages.post("/runs/new/", submitted_fields(page) | changes).status_code == 302
        return Run.objects.first()

    copy = clone(seed="3")
    assert (copy.spec, copy.pins) == (run.spec | {"seed": 3}, run.pins)
    assert (copy.queue, copy.priority) == ("cpu", 7)
    SeverityMap.objects.create(name="steep", **weights | {"major": -4})
    assert clone().pins == run.pins
    newer = clone(**{"reward.severity_map": "stored:steep"})
    assert newer.pins["severity_maps"]["steep"]["major"] == -4


def test_a_preset_replaces_another_preset_but_not_what_was_typed(pages):
    def click(fields, preset):
        return submitted_fields(pages.post("/runs/new/", fields | {"preset": preset}).text)

    fields = submitted_fields(pages.get("/runs/new/?preset=self_improve").text)
    typed = {"beta": ["0,3"], "learning_rate": ["0.002"], "demonstrations": ["[{"]}
    response = pages.post("/runs/new/", fields | typed | {"preset": "wrl"})
    assert "the preset's value for: Learning rate." in response.text
    fields = submitted_fields(response.text)
    assert (fields["learning_rate"], fields["max_steps"]) == (["0.002"], ["625"])
    fields = click(fields, "self_improve")
    assert {name: fields[name] for name in typed} == typed
    assert fields["model"] == ["google-t5/t5-small"]
    assert fields.get("max_steps", [""]) == [""]


def test_the_form_shows_all_its_mistakes_at_once(pages, stored):
    sources = stored.dataset("One.\nTwo.", "sources.txt")
    fields = submitted_fields(pages.get(f"/runs/new/?train={sources.pk}").text)
    mistakes = {"priority": "high", "demonstrations": "[{", "seed": "-1", "model": "run:999"}
    form = pages.post("/runs/new/", fields | mistakes).context["form"]
    assert {name: len(errors) for name, errors in form.errors.items()} == dict.fromkeys(
        [*mistakes, "train"], 1
    )


@pytest.mark.parametrize(
    ("address", "name"),
    [
        (" https://huggingface.co/google-t5/t5-small ", "google-t5/t5-small"),
        ("hf.co/google-t5/t5-small/tree/main?library=transformers", "google-t5/t5-small"),
        ("https://huggingface.co/t5-small/blob/main/config.json", "t5-small"),
        ("https://huggingface.co/google-t5/t5-small/tree/v2", None),
        ("https://huggingface.co/datasets/wmt/wmt19", None),
    ],
)
def test_a_model_can_be_given_by_its_address(address, name):
    spec = {"method": "sft", "source_lang": "en", "target_lang": "de", "train": 1, "model": address}
    if name:
        assert parse_spec(spec).model == name
    else:
        with pytest.raises(SpecError, match=r"model: this .*address"):
            parse_spec(spec)
