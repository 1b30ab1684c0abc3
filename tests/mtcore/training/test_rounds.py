"""How methods that build their examples first count steps, batches and rounds."""

from collections import Counter

import pytest
import torch
from safetensors.torch import load_file

from mtcore.config.sweeps import SWEEP_PRESETS, grid_cells, spec_for_cell
from mtcore.methods import dpo_mbr, parse_spec
from mtcore.pipelines import translation_model
from mtcore.policy.policy import Policy
from mtcore.training.data import TrainingData
from mtcore.training.supervised import sft_update
from mtcore.training.trainer import Trainer
from tests.support.launching import LANGUAGES, crash_at
from tests.support.texts import TEST, TRAIN, tsv

QUICK = {"guard": {"enabled": False}, "decode": "greedy", "max_length": 24, "learning_rate": 1e-3}
REFERENCES = dict(TRAIN)
USABLE = {source for source, _ in TRAIN[:8]}


@pytest.fixture
def batches(monkeypatch):
    """The segments and targets of each optimiser step."""
    recorded, update = [], Trainer.update

    def record(self, segments, targets, *arguments):
        recorded.append((segments, targets))
        return update(self, segments, targets, *arguments)

    monkeypatch.setattr(Trainer, "update", record)
    monkeypatch.setattr(translation_model, "dry_run", lambda *_: None)
    return recorded


@pytest.fixture
def few_usable_sources(monkeypatch, write):
    """Options with which only 8 of the 71 training sources give an example."""
    sample = Policy.sample

    def options_for(method):
        def texts(source, count):
            if source in USABLE:
                return ["Wir sehen"] * (count - 1) + ["Tür"]
            # CPO has no pair if the samples equal the reference; the others, if all are empty.
            return [REFERENCES.get(source, "") if method == "cpo" else ""] * count

        def fixed_samples(self, segments, count, temperature, *arguments, **options):
            if not temperature:
                return sample(self, segments, count, temperature, *arguments, **options)
            return [
                [self.hypothesis(self.family.target_ids(text)) for text in texts(s.source, count)]
                for s in segments
            ]

        monkeypatch.setattr(Policy, "sample", fixed_samples)
        return QUICK | {"dev": write("dev.tsv", tsv(TEST[:2])), "test": [], "max_steps": None}

    return options_for


@pytest.mark.parametrize("epochs", [1, 3])
@pytest.mark.parametrize(
    ("method", "options"), [("dpo_mbr", {}), ("cpo", {}), ("sft", {"targets": "mbr"})]
)
def test_an_epoch_trains_once_on_each_source_that_gave_an_example(
    launch, batches, few_usable_sources, method, options, epochs
):
    done = launch(method, epochs=epochs, **options, **few_usable_sources(method))
    uses = Counter(segment.source for segments, _ in batches for segment in segments)
    assert uses == dict.fromkeys(USABLE, epochs)
    steps = 2 * epochs
    assert done.curve("learning_rate") == pytest.approx(
        [1e-3 * (steps - step) / steps for step in range(steps)]
    )
    assert done.events_of("check")[-1].step == done.finished.summary.kept_step == steps


def test_sources_that_are_too_long_are_not_replaced_by_repeats(
    launch, batches, few_usable_sources, monkeypatch
):
    monkeypatch.setattr(TrainingData, "_fits", lambda _, segment: segment.source in USABLE)
    launch("dpo_mbr", **few_usable_sources("dpo_mbr"))
    uses = Counter(segment.source for segments, _ in batches for segment in segments)
    assert uses == dict.fromkeys(USABLE, 1)


def test_an_earlier_round_is_kept_if_a_later_one_has_no_examples(launch, batches, monkeypatch):
    drop_sources = dpo_mbr.drop_sources_without_pairs
    monkeypatch.setattr(
        dpo_mbr,
        "drop_sources_without_pairs",
        lambda *arguments: [] if batches else drop_sources(*arguments),
    )
    done = launch("dpo_mbr", **QUICK, max_steps=8, rounds=8)  # the first check is due at step 2
    assert done.finished.summary.stop_reason == "no source gave an example to learn from"
    assert [check.step for check in done.events_of("check")] == [0, 1]
    assert done.finished.summary.kept_step == 1


def test_samples_drawn_after_the_first_update_stay_out_of_the_shared_cache(prepare):
    run = prepare("sft", **QUICK).run
    trainer = Trainer(run, TrainingData(run, []))
    trainer.guard.check(0)
    [segment] = trainer.data.next(1)
    shared_files = set(run.cache.root.iterdir())
    for _ in trainer.steps(1):
        sft_update(trainer, [(segment, run.policy.family.target_ids(segment.reference))])
        dpo_mbr.sample_translations(run, [segment], "a source", count=2, temperature=1)
    assert set(run.cache.root.iterdir()) == shared_files


def test_rounds_divide_an_epoch_and_can_be_resumed(prepare, batches, few_usable_sources):
    options = few_usable_sources("dpo_mbr") | {"rounds": 2, "batch_size": 1}
    whole, first, second = (prepare("dpo_mbr", checkpoint_seconds=0, **options) for _ in range(3))
    whole.execute()
    assert sorted(segment.source for [segment], _ in batches) == sorted(USABLE)
    second.run.checkpoints.resume_from = crash_at(first, 8)
    second.execute()
    assert first.events_of("step") + second.events_of("step") == whole.events_of("step")
    weights = (load_file(done.run.folder.model / "model.safetensors") for done in (whole, second))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_checkpoint_of_format_1_keeps_its_number_of_steps(prepare, few_usable_sources):
    options = few_usable_sources("dpo_mbr") | {"checkpoint_seconds": 0}
    first, second = (prepare("dpo_mbr", **options) for _ in range(2))
    second.run.checkpoints.resume_from = checkpoint = crash_at(first, 2)
    state = torch.load(checkpoint / "state.pt")
    del state["version"], state["fixed_total_steps"]
    state["parts"]["passes"] = {"least": state["parts"].pop("accumulator")["min_micro_batches"]}
    state["step"] = 5  # format 1 planned 18 steps, where there are now 2
    torch.save(state, checkpoint / "state.pt")
    assert [event.step for event in second.execute().events_of("step")] == list(range(6, 19))


def test_max_steps_is_kept_however_few_sources_give_an_example(launch, few_usable_sources):
    done = launch("dpo_mbr", **few_usable_sources("dpo_mbr") | {"max_steps": 18})
    assert len(done.events_of("step")) == 18


def test_a_batch_can_count_pairs(launch, batches, monkeypatch):
    sampled, sample_translations = [], dpo_mbr.sample_translations

    def record(run, sources, *arguments):
        sampled.append(len(sources))
        return sample_translations(run, sources, *arguments)

    monkeypatch.setattr(dpo_mbr, "sample_translations", record)
    launch("dpo_mbr", pairs="cp", batch_unit="pairs", max_steps=7, temperature=1.5, **QUICK)
    assert [[len(pair) for pair in targets] for _, targets in batches] == [[2] * 4] * 7
    assert sampled[-1] == 4  # 7 steps of 4 pairs need 4 sources of 7 pairs
    assert len(set(batches[0][0])) > 1


def test_the_papers_preset_and_sweeps_have_four_pairs_in_a_batch():
    shared = {"model": "m", "train": 1, **LANGUAGES}
    specs = [{"preset": "dpo_mbr"}]
    for sweep in (SWEEP_PRESETS["pairs"], SWEEP_PRESETS["beta"]):
        specs += [spec_for_cell(sweep.spec, cell) for cell in grid_cells(sweep.grid)]
    parsed = [parse_spec(spec | shared) for spec in specs]
    assert {(s.batch_size, s.batch_unit, s.reference_model) for s in parsed} == {
        (4, "pairs", "start")
    }


def test_each_round_samples_from_the_latest_model_and_takes_it_as_the_reference(launch):
    done = launch("dpo_mbr", **QUICK, max_steps=4, rounds=2)
    assert sum(stage.name.startswith("Sample training") for stage in done.events_of("stage")) == 4
    assert done.curve("margin")[2] == pytest.approx(0, abs=1e-5) != done.curve("margin")[1]


@pytest.mark.parametrize("tuning", ["full", "lora"])
def test_later_rounds_can_keep_the_starting_model_as_the_reference(
    launch, load_test_policy, monkeypatch, tuning
):
    from mtcore.training.preference import log_probs, updates

    start_policy, dpo_update, checked_steps = (
        load_test_policy("t5", max_length=24),
        updates.dpo_update,
        [],
    )

    def check_and_update(trainer, batch, beta):
        examples, references = zip(*batch, strict=True)
        expected = log_probs.sentence_log_probs(start_policy, examples)
        torch.testing.assert_close(list(references), expected, atol=1e-4, rtol=0)
        checked_steps.append(trainer.step)
        return dpo_update(trainer, batch, beta)

    monkeypatch.setattr(updates, "dpo_update", check_and_update)
    done = launch("dpo_mbr", **QUICK, max_steps=4, rounds=2, reference_model="start", tuning=tuning)
    assert checked_steps[-4:] == [1, 2, 3, 4]
    assert abs(done.curve("margin")[2]) > 1e-4
