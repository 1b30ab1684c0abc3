"""Messages are in plain words, and call each thing by its name."""

import re

import pytest
from pydantic import BaseModel

from mtcore.core.errors import InputError, SpecError, describe_problem
from mtcore.core.languages import Direction
from mtcore.core.markdown import escape_markdown
from mtcore.data.dataset_ref import DatasetUse, dataset_labels, ref_name
from mtcore.export.lineage import Lineage
from mtcore.methods import METHODS, parse_spec
from mtcore.reporting.events import Stage
from tests.support.forms import submitted_fields
from tests.support.texts import TEST, tsv

BAD_VALUES = [None, "x?", "", -1, 1.5, 1e12, float("nan"), [], [None], {"x": 1}, "x" * 9000]
PYDANTIC_WORDS = re.compile(
    r"should|Input|Field|valid (int|str|list|dict)|instance of|DataFiles|\.(int|str)\b|\.\d+[:.]"
    "|value is not allowed"
)


def option_paths(options):
    for name, field in options.model_fields.items():
        yield [name]
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from ([name, *path] for path in option_paths(field.annotation))


@pytest.mark.parametrize("method", METHODS)
def test_no_bad_value_of_any_option_gets_a_message_of_pydantic(method):
    messages = set()
    for path in option_paths(METHODS[method]):
        for value in BAD_VALUES:
            for name in reversed(path):
                value = {name: value}
            with pytest.raises(SpecError) as caught:
                parse_spec({"method": method, "unknown": 1} | value)
            messages.add(str(caught.value))
    assert len(messages) > 20
    assert [message for message in messages if PYDANTIC_WORDS.search(message)] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1.5}, "seed: the value must be a whole number"),
        ({"max_length": 10**5}, "max_length: the value must be at most 8,192"),
        ({"metrics": []}, "metrics: give at least 1 item"),
        ({"precision": "fp8"}, "precision: “fp8” is not allowed; choose auto, fp32, tf32 or bf16"),
        (
            {"demonstrations": [{"source": "a"}]},
            "demonstrations, item 1, translation: a value is required",
        ),
        (
            {"test": [{"files": ["a.csv"], "delimiter": "ab"}]},
            "test, item 1, delimiter: give one character, which is not a double quote or a line "
            "break",
        ),
    ],
)
def test_a_mistake_gets_one_plain_message(change, message):
    spec = {"method": "translate", "model": "m", "source_lang": "en", "target_lang": "de"}
    with pytest.raises(SpecError) as caught:
        parse_spec(spec | {"test": ["a.tsv"]} | change)
    assert str(caught.value) == message


def test_a_system_whose_name_looks_like_a_position_keeps_its_name():
    assert describe_problem("systems.v1.2", "it is short", "systems") == "v1.2: it is short"


def test_the_form_and_the_api_name_a_dataset_that_does_not_fit(pages, api, stored):
    train = stored.dataset(name="manual.tsv", checked=False)
    spec = stored.spec(train=stored.dataset(checked=False).pk, more_train=[train.pk])
    response = api.post("/api/v1/runs/", {"spec": spec | {"test": [train.pk]}})
    assert response.json()["spec"] == {
        "more_train.0": ["“manual.tsv” is also a test or dev set; split it first"]
    }

    test = stored.dataset(tsv(TEST), "news.tsv", checked=False)
    fields = submitted_fields(pages.get(f"/runs/new/?method=translate&test={test.pk}").text)
    page = pages.post("/runs/new/", fields | {"model": spec["model"], "target_lang": "fr"})
    assert page.context["form"].errors["test"] == [
        "“news.tsv” is en → de, but the run translates en → fr"
    ]


def test_a_stage_on_the_server_names_its_dataset(stored):
    run = stored.scored(stored.dataset(tsv(TEST), "news.tsv"), mine=[text for _, text in TEST])
    stages = {event.parse(Stage).name for event in run.events.filter(type="stage")}
    assert "Score “news.tsv” (mine)" in stages


def test_datasets_with_the_same_name_are_told_apart():
    german, french = Direction("en", "de"), Direction("en", "fr")
    data = [
        ("a/test.tsv", german),
        ("b/test.tsv", german),
        ("sacrebleu:wmt14/full", german),
        ("sacrebleu:wmt14/full", french),
        (["/data/news.en", "/data/news.de"], german),
    ]
    uses = [DatasetUse(f"test.{index}", "test", *item) for index, item in enumerate(data)]
    assert list(dataset_labels(uses, {use.field: ref_name(use.data) for use in uses}).values()) == [
        "“test.tsv” (1)",
        "“test.tsv” (2)",
        "“sacrebleu:wmt14/full” (en → de)",
        "“sacrebleu:wmt14/full” (en → fr)",
        "“news.en”",
    ]


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "this is not valid JSON"), ("{}", "base: a value is required")]
)
def test_a_damaged_file_of_a_model_is_named(tmp_path, text, cause):
    (tmp_path / "lineage.json").write_text(text)
    with pytest.raises(InputError) as caught:
        Lineage.read(tmp_path)
    assert str(caught.value) == f"the model's lineage.json is damaged: {cause}"


def test_a_name_stays_text_in_a_model_card():
    assert escape_markdown("a|b <i> _c_ d_e\n*f*") == r"a\|b \<i\> \_c\_ d_e \*f\*"


def test_a_bad_name_for_a_severity_map_is_explained_without_the_word_slug(pages, api):
    weights = {"correct": 1, "minor": 0, "major": -1, "critical": -2}
    for name, start in (("my map", "A name can have only"), ("mqm", "Another severity map")):
        [message] = api.post("/api/v1/severity-maps/", {"name": name, **weights}).json()["name"]
        assert message.startswith(start)
        assert message in pages.post("/severity-maps/", {"name": name, **weights}).text
