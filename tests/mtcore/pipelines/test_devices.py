"""Several CPU processes under torch.distributed, started as a user starts them."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
import torch
from safetensors.torch import load_file

from tests.support.texts import TRAIN, tsv

SHARED = {"max_steps": 4, "decode": "greedy", "guard": {"enabled": False}, "batch_size": 5}
# With Adam, a rounding error in a gradient near 0 would become a full-size step.
DPO = SHARED | {"samples": 4, "optimizer": "sgd", "learning_rate": 0.05}
PPO = SHARED | {"reward": {"metric": "reference_spans"}, "learning_rate": 0.001}


@pytest.fixture
def start(prepare, tmp_path):
    def start(method, **options):
        (tmp_path / "spec.json").write_text(prepare(method, **options).run.spec.model_dump_json())
        return subprocess.Popen(
            [sys.executable, "-m", "mtcore", "run", "spec.json", "--out", "out", "--json"],
            cwd=tmp_path,
            env=os.environ | {"ERRATA_HOME": str(tmp_path / "home")},  # with a cache of its own
            stdout=subprocess.PIPE,
        )

    return start


def curve(events, name):
    return [event["values"][name] for event in events if event["type"] == "step"]


def events_until(process, event_type):
    events = []
    for event in map(json.loads, process.stdout):
        events.append(event)
        if event["type"] == event_type:
            return events
    raise AssertionError(events[-1])


@pytest.mark.parametrize("sharding", ["ddp", "fsdp"])
def test_two_processes_give_the_dpo_result_of_one(launch, start, tmp_path, tiny, sharding):
    single_process = launch("dpo_mbr", **DPO)
    with start("dpo_mbr", **DPO, devices=2, sharding=sharding) as process:
        events = events_until(process, "finished")
    assert process.returncode == 0
    for name in ("loss", "grad_norm"):
        assert curve(events, name) == pytest.approx(single_process.curve(name), rel=1e-3)
    assert events[-1]["results"] == [row.model_dump() for row in single_process.finished.results]
    single_weights, parallel_weights, base = (
        load_file(folder / "model.safetensors")
        for folder in (single_process.run.folder.model, tmp_path / "out/model", tiny("t5"))
    )
    torch.testing.assert_close(parallel_weights, single_weights, atol=1e-5, rtol=0)
    assert max((single_weights[name] - base[name]).abs().max() for name in single_weights) > 1e-3


@pytest.mark.parametrize(
    "options",
    [{}, {"sharding": "fsdp"}, {"sharding": "fsdp", "family": "gemma", "tuning": "lora"}],
    ids=["ddp", "fsdp", "fsdp-lora"],
)
def test_two_processes_stop_resume_and_complete_a_ppo_run(launch, start, write, options):
    """The references have a letter that must be added to T5's vocabulary."""
    train = write("new-letter.tsv", tsv(TRAIN).replace("Tür", "Tčr"))
    options = PPO | options | {"max_steps": 8, "train": train}
    single_process = launch("ppo", **options)
    with start("ppo", **options, devices=2) as process:
        before = events_until(process, "step")
        [second_process] = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGTERM)
        before += events_until(process, "checkpoint")
        assert events_until(process, "failed")[-1]["message"] == "interrupted"
    assert not second_process.is_running()
    with start("ppo", **options, devices=2) as process:
        after = events_until(process, "finished")
    assert curve(after, "reward")
    assert curve(before + after, "reward") == pytest.approx(
        single_process.curve("reward"), rel=1e-3
    )


def test_the_run_ends_with_the_reason_when_its_second_process_is_killed(start):
    with start("ppo", **PPO | {"max_steps": 10**5}, devices=2) as process:
        events_until(process, "step")
        psutil.Process(process.pid).children()[0].kill()
        assert "killed (SIGKILL)" in events_until(process, "failed")[-1]["message"]
    assert process.returncode == 1
