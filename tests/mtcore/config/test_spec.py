import pytest

from mtcore.config.presets import PRESETS
from mtcore.core.errors import SpecError
from mtcore.methods import parse_spec
from tests.support.texts import TRAIN, tsv

SPEC = {"method": "dpo_mbr", "model": "m", "source_lang": "en", "target_lang": "de", "train": 1}
PPO = {"method": "ppo", "reward": {"metric": "xcomet"}}


@pytest.mark.parametrize(
    ("change", "field", "message"),
    [
        ({"betta": 0.1}, "betta", "did you mean beta?"),
        ({"beta": -1}, "beta", "greater than 0"),
        ({"beta": float("nan")}, "beta", "finite"),
        ({"method": "dpo"}, "method", "dpo_mbr"),
        ({"target_lang": "xx"}, "target_lang", "not a language code"),
        ({"train": "/etc/passwd"}, "train", "id of a dataset"),
        ({"test": [2, "x.tsv"]}, "test.1", "id of a dataset"),
        ({"utility": "blue"}, "utility", "not one of bleu"),
        ({"utility": {"chrf": 0}}, "utility", "above 0"),
        ({"pairs": "cps", "stride": 8}, "stride", "below the number of samples"),
        ({"decode": {"beam": 4}}, "decode.beam", "no such option"),
        ({"prompt": "{source.__class__}"}, "prompt", "is not one of"),
        ({"prompt": "Translate"}, "prompt", "contain {source} exactly once"),
        ({"preset": "best"}, "preset", "wrl"),
        ({"method": "ppo"}, "reward", "required"),
        (PPO | {"reward": {"metric": "comet"}}, "reward.metric", "gives no token rewards"),
    ],
)
def test_a_bad_spec_names_its_field(change, field, message):
    with pytest.raises(SpecError) as caught:
        parse_spec(SPEC | change, ids_only=True)
    assert list(caught.value.problems) == [field]
    assert message in caught.value.problems[field]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_needs_only_data_and_is_the_same_after_it_is_stored(preset):
    spec = parse_spec({"preset": preset, **{name: SPEC[name] for name in SPEC if name != "method"}})
    assert parse_spec(spec.model_dump(mode="json")) == spec


def test_the_wrl_preset_has_the_papers_values_and_a_spec_can_override_them():
    spec = parse_spec(SPEC | {"preset": "wrl", "method": "ppo", "reward": {"severity_map": "mqm"}})
    assert (spec.reward.metric, spec.reward.level, spec.reward.severity_map) == (
        "xcomet",
        "token",
        "mqm",
    )
    assert (spec.learning_rate, spec.gamma, spec.ppo_epochs) == (1.41e-6, 0.99, 4)
    assert spec.max_steps * spec.batch_size == 10_000


def test_problems_that_need_no_model_are_reported_at_launch(prepare, write, tiny):
    sources = write("sources.tsv", tsv([pair[:1] for pair in TRAIN], "en"))
    with pytest.raises(SpecError, match=r"train: .* the reward reference_spans needs references"):
        prepare("ppo", train=sources, reward={"metric": "reference_spans"})
    with pytest.raises(SpecError, match=r"reward\.severity_map: 'steep' is not one of graded"):
        prepare("ppo", reward={"metric": "reference_spans", "severity_map": "steep"})
    with pytest.raises(SpecError, match=r"model: .* has no config\.json"):
        prepare("sft", model=str(tiny("comet")))


@pytest.mark.parametrize(("version", "message"), [(3, "upgrade Errata"), ("1", "whole number")])
def test_a_version_that_cannot_be_read_is_refused(version, message):
    with pytest.raises(SpecError, match=f"version: .*{message}"):
        parse_spec({"method": "sft", "version": version})


def test_a_preset_in_a_spec_of_version_1_keeps_its_old_values():
    spec = {"preset": "dpo_mbr", "source_lang": "en", "target_lang": "pt-BR", "train": 1}
    old, new = parse_spec(spec | {"version": 1}), parse_spec(spec)
    assert (old.precision, old.language_variants) == ("fp32", "loose")
    assert (old.batch_size, old.batch_unit, old.reference_model) == (2, "sources", "round")
    assert (new.precision, new.language_variants) == ("tf32", None)


@pytest.mark.parametrize("start", [PPO, {"preset": "fix_errors"}])
def test_a_reward_of_version_1_has_no_penalty_for_untranslated_words(start):
    spec = {name: SPEC[name] for name in SPEC if name != "method"} | start
    assert parse_spec(spec).reward.penalize_untranslated is None
    assert parse_spec(spec | {"version": 1}).reward.penalize_untranslated is False
