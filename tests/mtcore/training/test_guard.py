import json

import pytest
import torch
from safetensors.torch import load_file

from mtcore.training import trainer as trainer_module
from mtcore.training.degeneration import measure_degeneration
from mtcore.training.guard import Guard
from tests.support.shorthand import hypothesis, segment
from tests.support.texts import PAIRS, TRAIN, tsv

HELD_OUT = [
    segment(f"{a[0]} {b[0]} {c[0]}", f"{a[1]} {b[1]} {c[1]}")
    for a, b, c in zip(PAIRS[:20], PAIRS[25:], PAIRS[50:], strict=False)
]
GOOD = [held_out.reference for held_out in HELD_OUT]
FRENCH = "Nous avons besoin aujourd'hui de deux tables et d'une porte verte pour l'hôpital."


def regressions_of(texts):
    length = sum(map(len, GOOD))
    base, now = (
        measure_degeneration(HELD_OUT, list(map(hypothesis, side)), length)
        for side in (GOOD, texts)
    )
    return " ".join(now.regressions(base, len(texts)))


@pytest.mark.parametrize(
    ("texts", "fault"),
    [
        ([text[:30] for text in GOOD], "too short"),
        ([f"{text} {text[::-1]}" for text in GOOD], "too long"),
        (["Wir sehen es ja. " * 5] * 20, "repeat themselves"),
        ([held_out.source for held_out in HELD_OUT], "copy the source"),
        ([FRENCH] * 20, "wrong language"),
    ],
)
def test_each_kind_of_degeneration_is_named(texts, fault):
    assert fault in regressions_of(texts)


def test_good_translations_show_no_degeneration():
    assert regressions_of(GOOD[1:] + GOOD[:1]) == ""


@pytest.fixture
def run_guard(prepare):
    """Gives a guard one set of translations per check. Returns it and its reasons to stop."""

    def check_all(checks, segments=HELD_OUT, method="sft", **options):
        run = prepare(method, **options).run
        guard, outputs = Guard(run, segments), iter(checks)
        run.translator.search = lambda *_, **__: list(map(hypothesis, next(outputs)))
        return guard, [guard.check(step) for step in range(len(checks))]

    return check_all


def misspelt(count):
    return [text.replace("e", "o") for text in GOOD[:count]] + GOOD[count:]


def test_the_best_checkpoint_is_kept_and_not_the_last(run_guard):
    guard, reasons = run_guard([misspelt(6), misspelt(1), misspelt(3)])
    assert (guard.kept_step, reasons) == (1, [None] * 3)


@pytest.mark.parametrize(("misspelt_at_first", "is_doubtful"), [(1, True), (12, False)])
def test_the_verdict_says_when_a_gain_could_be_chance(run_guard, misspelt_at_first, is_doubtful):
    guard, _ = run_guard([misspelt(misspelt_at_first), GOOD, misspelt(2)])
    assert guard.kept_step == 1
    assert guard.verdict().endswith("on 20 segments, that could be chance.") == is_doubtful


def test_one_bad_check_is_allowed_and_two_in_a_row_stop_the_run(run_guard):
    _, reasons = run_guard([misspelt(1), misspelt(20), misspelt(1), misspelt(20), misspelt(20)])
    assert reasons[:4] == [None] * 4
    assert "held-out chrF has gone from" in reasons[4]


def test_training_ends_early_when_the_score_stops_improving(run_guard):
    guard, reasons = run_guard([GOOD, misspelt(1), misspelt(1)], guard={"patience": 2})
    assert reasons[2] == "held-out chrF has not improved in 2 checks"
    assert guard.verdict().startswith("No checkpoint beat the base model")


def test_with_no_references_degeneration_still_stops_the_run(run_guard):
    short = [text[:20] for text in GOOD]
    guard, reasons = run_guard(
        [GOOD, misspelt(2), short, short],
        [segment(held_out.source) for held_out in HELD_OUT],
        "dpo_mbr",
    )
    assert "too short" in reasons[3]
    assert guard.kept_step == 1


def test_the_held_out_metric_is_never_the_reward(launch):
    done = launch("ppo", reward={"level": "sentence", "metric": "chrf"})
    assert {check.metric for check in done.events_of("check")} == {"bleu"}
    assert {result.metric for result in done.finished.results if result.trained_on} == {"chrf"}


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_a_run_with_no_better_checkpoint_succeeds_and_saves_the_base_model(launch, tiny):
    done = launch("sft", learning_rate=5, max_steps=8, guard={"every": 1})
    summary = done.finished.summary
    assert summary.kept_step == 0
    assert summary.stop_reason
    assert len(done.events_of("step")) < 8
    assert "No checkpoint beat the base model" in summary.verdict
    torch.testing.assert_close(weights(done.run.folder.model), weights(tiny("t5")))
    assert len({result.score for result in done.finished.results if result.metric == "chrf"}) == 1


def test_a_loss_that_is_not_a_number_stops_the_run_at_its_last_good_checkpoint(launch, monkeypatch):
    options = {"schedule": "constant", "warmup_steps": 0, "guard": {"enabled": False, "every": 2}}
    healthy = launch("sft", max_steps=2, **options)
    update = trainer_module.Trainer.update

    def update_with_nan(self, *arguments):
        if self.step == 4:
            self.policy.model.shared.weight.data.fill_(torch.nan)
        return update(self, *arguments)

    monkeypatch.setattr(trainer_module.Trainer, "update", update_with_nan)
    done = launch("sft", max_steps=6, **options)
    assert done.finished.summary.stop_reason == "the loss is no longer a number"
    assert json.loads(done.events_of("step")[-1].model_dump_json())["values"]["loss"] is None
    torch.testing.assert_close(weights(done.run.folder.model), weights(healthy.run.folder.model))


def test_a_run_on_sources_alone_says_how_its_checkpoint_was_chosen(launch, write):
    done = launch("dpo_mbr", train=write("sources.tsv", tsv([pair[:1] for pair in TRAIN], "en")))
    assert "no references to choose by" in done.finished.summary.verdict
