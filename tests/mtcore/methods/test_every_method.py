"""Every method trains every family, and leaves a model that plain transformers can load."""

import json
from math import isfinite, log
from pathlib import Path
from statistics import fmean

import pytest
import torch
import transformers
from safetensors.torch import load_file

from mtcore.methods import METHODS
from mtcore.policy import loading
from mtcore.reporting.results import SegmentOutputs
from tests.support.shorthand import FAMILIES, REAL_VOCABULARIES, T5_SMALL
from tests.support.texts import TEST, TRAIN, tsv

SPANS, SENTENCE = {"metric": "reference_spans"}, {"level": "sentence", "metric": "chrf"}
QUICK = {
    "guard": {"enabled": False, "every": 100},
    "learning_rate": 1e-3,
    "max_length": 24,
    "decode": "greedy",
}
OPTIONS = {
    "sft": {},
    "cpo": {},
    "dpo_mbr": {"samples": 4},
    "ppo": {"reward": SPANS},
    "reinforce": {"reward": SPANS},
    "grpo": {"reward": SPANS},
}
_TOKENIZERS = {}


def weights(folder):
    return load_file(folder / "model.safetensors")


def assert_trained(done, base):
    before, after = weights(base), weights(done.run.folder.model)
    assert done.finished.summary.export_error is None
    assert before.keys() == after.keys()
    assert any(not torch.equal(before[name], after[name].float()) for name in before)
    assert len(done.events_of("step")) == done.run.spec.max_steps
    assert all(isfinite(value) for step in done.events_of("step") for value in step.values.values())


def test_this_file_covers_every_method():
    assert {*OPTIONS, "translate", "score", "annotator"} == set(METHODS)


@pytest.fixture
def _tokenizers_loaded_once(monkeypatch):
    """A large vocabulary takes seconds to load. Each distinct set of files is still loaded."""
    load = loading._load_tokenizer

    def load_once(files):
        key = tuple(map(Path.read_bytes, sorted(files.folder.glob("tokenizer*.json"))))
        if sum(map(len, key)) < 10**6:
            return load(files)
        if key not in _TOKENIZERS:
            _TOKENIZERS[key] = load(files)
        _TOKENIZERS[key].name_or_path = str(files.folder)
        return _TOKENIZERS[key]

    monkeypatch.setattr(loading, "_load_tokenizer", load_once)


@pytest.mark.usefixtures("_tokenizers_loaded_once")
@pytest.mark.parametrize("family", [*FAMILIES, *REAL_VOCABULARIES])
@pytest.mark.parametrize("method", OPTIONS)
def test_every_method_trains_every_family(launch, tiny, method, family):
    done = launch(method, family, **QUICK, **OPTIONS[method])
    assert_trained(done, tiny(family))
    results = json.loads(done.run.folder.results.read_text())
    assert [(row["system"], row["metric"]) for row in results] == [
        (system, metric) for system in ("base", "tuned") for metric in ("bleu", "chrf")
    ]
    first = done.events_of("step")[0].values
    if method == "dpo_mbr":
        assert (first["loss"], first["margin"]) == (
            pytest.approx(log(2)),
            pytest.approx(0, abs=1e-5),
        )
    if "kl" in first:
        assert first["kl"] == pytest.approx(0, abs=1e-4)
    if method == "grpo":
        assert first["ratio"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sft", {"targets": "mbr", "mbr": {"samples": 3}}),
        ("sft", {"optimizer": "sgd", "schedule": "cosine"}),
        ("sft", {"optimizer": "rmsprop", "precision": "bf16"}),
        ("sft", {"optimizer": "adam", "tuning": "lora", "gradient_checkpointing": True}),
        (
            "dpo_mbr",
            {"pairs": "cps", "stride": 3, "epsilon": 0.02, "utility": {"chrf": 2, "ter": 1}},
        ),
        ("dpo_mbr", {"tuning": "lora", "precision": "bf16", "rounds": 2}),
        ("ppo", {"reward": SENTENCE}),
        ("ppo", {"reward": SENTENCE, "ratio": "sentence", "kl_target": 1}),
        ("ppo", {"reward": {"metric": "bleu"}, "half_reference": True}),
        (
            "ppo",
            {
                "reward": SPANS | {"sentence_metric": "chrf", "severity_map": "mqm"},
                "tuning": "lora",
            },
        ),
        ("reinforce", {"reward": SENTENCE}),
        ("grpo", {"reward": SENTENCE, "ppo_epochs": 2}),
    ],
)
@pytest.mark.parametrize("family", ["nllb", "gemma"])
def test_other_options_train(launch, tiny, family, method, options):
    assert_trained(launch(method, family, **QUICK, **options), tiny(family))


@pytest.mark.parametrize(
    ("method", "options", "metric"),
    [
        ("dpo_mbr", {"utility": "comet", "samples": 3}, "comet"),
        ("dpo_mbr", {"utility": "bleurt", "samples": 3}, "bleurt"),
        ("cpo", {"metric": "cometkiwi"}, "cometkiwi"),
        ("ppo", {"reward": {"metric": "xcomet"}}, "xcomet"),
        ("ppo", {"reward": {"level": "sentence", "metric": "xcomet_mqm"}}, "xcomet"),
    ],
)
def test_neural_metrics_drive_training(launch, tiny, method, options, metric):
    done = launch(method, metric_options={metric: {"model": str(tiny(metric))}}, **QUICK, **options)
    assert_trained(done, tiny("t5"))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sft", {}),
        ("cpo", {}),
        # With fewer and larger steps, the gain depends too much on the seed and the processor.
        ("ppo", {"reward": SPANS, "max_steps": 60, "learning_rate": 2e-3}),
        ("ppo", {"reward": SENTENCE}),
        ("reinforce", {"reward": SENTENCE, "max_steps": 60, "learning_rate": 2e-3}),
        ("grpo", {"reward": SPANS, "batch_size": 12, "max_steps": 40, "learning_rate": 3e-3}),
    ],
)
def test_a_method_raises_chrf_on_the_test_set(launch, method, options):
    done = launch(
        method, **QUICK | {"max_steps": 30, "learning_rate": 4e-3, "batch_size": 24} | options
    )
    base, tuned = (result.score for result in done.finished.results if result.metric == "chrf")
    assert tuned > base + 2


def test_dpo_mbr_learns_from_sources_alone(launch, write):
    sources = write("sources.tsv", tsv([pair[:1] for pair in TRAIN], "en"))
    options = {
        "max_steps": 20,
        "learning_rate": 1e-3,
        "batch_size": 16,
        "samples": 16,
        "pairs": "bw",
    }
    done = launch("dpo_mbr", train=sources, **QUICK | options | {"guard": {"enabled": False}})
    base, tuned = (result.score for result in done.finished.results if result.metric == "chrf")
    assert tuned > base + 1
    assert fmean(done.events_of("margins")[-1].margins) > 0  # on pairs that it did not train on


def test_token_level_reinforce_raises_its_reward(launch):
    """Equation 4 credits a token with its own reward alone, so chrF may well fall."""
    options = QUICK | {"max_steps": 30, "learning_rate": 4e-3, "batch_size": 24}
    rewards = launch("reinforce", reward=SPANS | {"omission_weight": 0}, **options).curve("reward")
    assert min(rewards[-5:]) > max(rewards[:2])


@pytest.mark.parametrize("method", ["dpo_mbr", "cpo", "ppo"])
def test_accumulation_and_checkpointing_change_nothing(launch, method):
    options = QUICK | OPTIONS[method] | {"optimizer": "sgd", "learning_rate": 0.1}
    plain, low_memory = (
        launch(method, **options, **extra)
        for extra in ({}, {"gradient_accumulation": 4, "gradient_checkpointing": True})
    )
    torch.testing.assert_close(
        weights(plain.run.folder.model), weights(low_memory.run.folder.model)
    )
    assert plain.curve("loss") == pytest.approx(low_memory.curve("loss"), abs=1e-5)


def test_the_first_dpo_loss_on_t5_small_is_ln_2_at_default_precision(launch):
    done = launch(
        "dpo_mbr",
        model=T5_SMALL,
        precision="auto",
        test=[],
        max_steps=1,
        temperature=1.2,
        guard={"size": 2},
    )
    assert done.curve("loss") == [pytest.approx(0.6931, abs=1e-4)]
    assert done.curve("margin") == [0]


def test_characters_that_the_model_cannot_write_are_reported_before_training(prepare, write):
    train = write("accents.tsv", tsv([("One", "ñčabč"), ("Two", "čabcd")]))
    options = {"train": train, "test": [], "max_steps": 1, "extend_vocabulary": False}
    done = prepare("sft", model=T5_SMALL, **options).execute()
    [warning] = [event for event in done.events_of("note") if "cannot write" in event.message]
    assert "40.00% of the characters" in warning.message
    assert done.events.index(warning) < done.events.index(done.events_of("step")[0])


def test_margins_on_held_out_pairs_come_at_five_checkpoints(launch):
    done = launch("dpo_mbr", **QUICK | {"max_steps": 8})
    assert [event.step for event in done.events_of("margins")] == [0, 2, 4, 6, 8]
    assert set(done.events_of("margins")[0].margins) == {0}
    assert "more were identical or tied" in done.notes


def test_the_learning_rate_warms_up_and_decays(launch):
    done = launch("sft", **QUICK | {"max_steps": 5, "warmup_steps": 1})
    assert done.curve("learning_rate") == pytest.approx([5e-4, 1e-3, 7.5e-4, 5e-4, 2.5e-4])


@pytest.mark.parametrize("family", ["nllb", "m2m100", "mbart50", "mbart25"])
def test_a_saved_model_translates_into_the_runs_language_by_itself(launch, family):
    done = launch("ppo", family, target_lang="de-DE", reward=SPANS, **QUICK)
    folder = done.run.folder
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder.model)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder.model)
    first = SegmentOutputs.model_validate_json(folder.translations(0).read_text().splitlines()[0])
    output = model.generate(**tokenizer(first.source, return_tensors="pt"), max_new_tokens=24)[
        0
    ].tolist()
    prefix = done.run.policy.family.decoder_prefix(done.run.spec.direction)
    assert output[: len(prefix)] == prefix
    assert (
        tokenizer.decode(output[len(prefix) :], skip_special_tokens=True).strip()
        == first.outputs["tuned"].text
    )
    assert model.config.dropout == 0.1
    rollout = next(
        event for event in done.events_of("samples") if event.samples[0].label == "rollout"
    ).samples[0]
    assert rollout.tokens[0].end > 0  # the first rewarded token is text, and not the tag


def test_a_run_that_starts_from_a_tuned_model_uses_its_prompt(launch):
    first = launch("sft", "bloom", prompt="{source} =", **QUICK)
    second = launch("translate", model=str(first.run.folder.model), max_length=24, decode="greedy")
    assert second.finished.summary.prompt == "{source} ="
    assert len(second.run.policy.family.demonstrations) == 2
    assert [r.score for r in second.finished.results] == [
        r.score for r in first.finished.results if r.system == "tuned"
    ]


def test_one_run_trains_on_several_language_pairs(launch, write):
    back = {
        "source_lang": "de",
        "target_lang": "en",
        "train": write("back.tsv", tsv(TRAIN)),
        "test": [write("back-test.tsv", tsv(TEST))],
    }
    done = launch("ppo", "nllb", reward=SPANS, other_pairs=[back], **QUICK | {"max_steps": 4})
    shown = [
        sample
        for event in done.events_of("samples")
        for sample in event.samples
        if sample.label == "rollout"
    ]
    assert {sample.target_lang for sample in shown} == {"de", "en"}
    assert all(
        (sample.source, sample.reference)[:: 1 if sample.target_lang == "de" else -1] in TRAIN
        for sample in shown
    )
    assert len({result.test for result in done.finished.results}) == 2
