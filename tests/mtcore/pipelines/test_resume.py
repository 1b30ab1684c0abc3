"""A run that crashes and is resumed gives the same result as one that never stopped."""

import errno
import os
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from mtcore.cli.main import _error_message
from mtcore.core.errors import InputError
from mtcore.policy.policy import Policy
from tests.support.launching import crash_at

SPANS = {"reward": {"metric": "reference_spans"}}
SETTINGS = {
    "max_steps": 12,
    "learning_rate": 0.001,
    "checkpoint_seconds": 0,
    "max_sources": 18,  # so that it dies in a later epoch
    "decode": "greedy",
    "guard": {"every": 3},
}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sft", {}),
        ("sft", {"targets": "mbr", "tuning": "lora"}),
        ("cpo", {}),
        ("dpo_mbr", {"rounds": 3}),
        ("ppo", SPANS | {"kl_target": 0.01}),
        ("reinforce", SPANS | {"optimizer": "rmsprop"}),
        ("grpo", SPANS),
    ],
)
def test_a_resumed_run_has_the_same_weights_and_curves(prepare, method, options):
    whole, first, second = (prepare(method, **SETTINGS, **options) for _ in range(3))
    second.run.checkpoints.resume_from = crash_at(first, 11)
    whole.execute()
    second.execute()
    for event_type in ("step", "check", "margins"):
        assert first.events_of(event_type) + second.events_of(event_type) == whole.events_of(
            event_type
        )
    assert second.finished == whole.finished
    weights = (load_file(done.run.folder.model / "model.safetensors") for done in (whole, second))
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert [path.name for path in whole.run.folder.root.glob("*/")] == ["model"]


def test_a_resumed_run_reports_the_work_that_it_skipped(prepare, monkeypatch):
    clock = SimpleNamespace(monotonic=count().__next__)  # so that all progress is reported
    monkeypatch.setattr("mtcore.reporting.reporter.time", clock)
    first, second = (prepare("sft", **SETTINGS | {"max_steps": 3}, targets="mbr") for _ in range(2))
    second.run.checkpoints.resume_from = crash_at(first, 3)
    last = {event.stage: event for event in second.execute().events_of("progress")}
    assert (last["Train"].done, last["Train"].skipped) == (3, 2)
    assert last["Sample training sources"].skipped == last["Sample training sources"].done > 0


def test_a_checkpoint_of_another_spec_is_refused(prepare):
    other = prepare("sft", **SETTINGS, seed=1)
    other.run.checkpoints.resume_from = crash_at(prepare("sft", **SETTINGS), 2)
    with pytest.raises(InputError, match="another spec"):
        other.execute()


def test_a_full_disk_is_reported_and_keeps_the_last_checkpoint(prepare, monkeypatch):
    launched, save = prepare("sft", **SETTINGS), torch.save

    def save_to_full_disk(state, file):
        if state["step"] == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(state, file)

    monkeypatch.setattr(torch, "save", save_to_full_disk)
    with pytest.raises(OSError) as raised:
        launched.execute()
    assert "the disk is full" in _error_message(raised.value)
    assert [path.name for path in launched.run.folder.root.glob("checkpoint*")] == [
        "checkpoint-000000002"
    ]


def test_a_step_that_runs_out_of_memory_is_taken_in_smaller_micro_batches(launch, monkeypatch):
    normal, score = launch("ppo", **SPANS), Policy.score

    def score_with_little_memory(policy, segments, *arguments, **options):
        if torch.is_grad_enabled() and len(segments) > 1:
            raise torch.OutOfMemoryError
        return score(policy, segments, *arguments, **options)

    monkeypatch.setattr(Policy, "score", score_with_little_memory)
    low_memory = launch("ppo", **SPANS)
    assert "each step now has 4 micro-batches" in low_memory.notes
    assert low_memory.curve("grad_norm") == pytest.approx(normal.curve("grad_norm"), rel=1e-3)
