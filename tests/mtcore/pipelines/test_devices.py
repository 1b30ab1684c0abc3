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

SHARED = {"max_steps": 4, "decode": "greedy", "guard": {"enabled": False}, "batch_size": 5}
# Adam would blow rounding errors in gradients of about 0 up to whole steps.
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


def until(process, kind):
    events = []
    for event in map(json.loads, process.stdout):
        events.append(event)
        if event["type"] == kind:
            return events
    raise AssertionError(events[-1])


@pytest.mark.parametrize("sharding", ["ddp", "fsdp"])
def test_two_processes_give_the_dpo_result_of_one(launch, start, tmp_path, tiny, sharding):
    one = launch("dpo_mbr", **DPO)
    with start("dpo_mbr", **DPO, devices=2, sharding=sharding) as process:
        events = until(process, "finished")
    assert process.returncode == 0
    for name in ("loss", "grad_norm"):
        assert curve(events, name) == pytest.approx(one.curve(name), rel=1e-3)
    assert events[-1]["results"] == [row.model_dump() for row in one.finished.results]
    alone, shared, base = (
        load_file(folder / "model.safetensors")
        for folder in (one.run.folder.model, tmp_path / "out/model", tiny("t5"))
    )
    torch.testing.assert_close(shared, alone, atol=1e-5, rtol=0)
    assert max((alone[name] - base[name]).abs().max() for name in alone) > 1e-3


@pytest.mark.parametrize(
    "options",
    [{}, {"sharding": "fsdp"}, {"sharding": "fsdp", "family": "gemma", "tuning": "lora"}],
    ids=["ddp", "fsdp", "fsdp-lora"],
)
def test_two_processes_stop_resume_and_complete_a_ppo_run(launch, start, options):
    options = PPO | options | {"max_steps": 8}
    one = launch("ppo", **options)
    with start("ppo", **options, devices=2) as process:
        before = until(process, "step")
        [helper] = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGTERM)
        before += until(process, "checkpoint")
        assert until(process, "failed")[-1]["message"] == "interrupted"
    assert not helper.is_running()
    with start("ppo", **options, devices=2) as process:
        after = until(process, "finished")
    assert curve(after, "reward")
    assert curve(before + after, "reward") == pytest.approx(one.curve("reward"), rel=1e-3)


def test_the_death_of_a_second_process_ends_the_run_with_the_reason(start):
    with start("ppo", **PPO | {"max_steps": 10**5}, devices=2) as process:
        until(process, "step")
        psutil.Process(process.pid).children()[0].kill()
        assert "killed (SIGKILL)" in until(process, "failed")[-1]["message"]
    assert process.returncode == 1
