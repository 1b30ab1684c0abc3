"""`make gpu-check` with no GPU, and a GPU that torch cannot use."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch

from mtcore.runtime.gpu import gpu_fault
from tests.support.server import Server, wait_for

ROOT = Path(__file__).parents[1]
SERVICE = ["django", "celery", "channels", "redis", "pytest", "trl", "ctranslate2"]


def check(*arguments):
    """With the packages that only the server and the tests have made unimportable."""
    code = f"import sys, runpy; sys.modules.update(dict.fromkeys({SERVICE}));"
    code += "runpy.run_module('tests.gpu', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_method_and_metric_runs_on_a_simulated_accelerator_with_few_waits():
    printed = check("--device", "simulated")
    assert printed.count("passed: ") >= 35
    assert "passed: waits in a PPO step" in printed


def test_the_timings_run_at_a_tiny_size_on_the_cpu():
    assert check("--device", "cpu", "timing", "LoRA").count("x |\n") == 6


def test_an_old_driver_is_named_as_the_reason(monkeypatch):
    def is_available():
        message = "CUDA initialization: The NVIDIA driver on your system is too old (found 12040)."
        warnings.warn(f"{message} Please update your GPU driver", stacklevel=1)
        return False

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    assert "driver on your system is too old (found 12040)); update the" in gpu_fault()


@pytest.fixture
def unusable_gpu(tmp_path):
    """The driver lists a card that torch does not find."""
    driver = tmp_path / "bin/nvidia-smi"
    driver.parent.mkdir()
    driver.write_text("#!/bin/sh\necho 'GPU-none, 81920, 0, NVIDIA H100'\n")
    driver.chmod(0o700)
    return {
        "PATH": f"{driver.parent}{os.pathsep}{os.environ['PATH']}",
        "CUDA_VISIBLE_DEVICES": "GPU-none",
    }


def test_a_worker_that_cannot_use_its_gpu_says_why_and_takes_no_gpu_run(
    tmp_path, model_dir, tiny, unusable_gpu
):
    tiny("t5")
    with Server(tmp_path, model_dir, **unusable_gpu) as server:
        [worker] = wait_for(server.run_workers)
        assert worker["gpus"] == []
        assert f"torch {torch.__version__}" in worker["gpu_fault"]
        auto = server.wait_until_ended(server.launch())
        assert auto["status"] == "succeeded"
        assert "This run uses the CPU, because torch" in str(server.events(auto["id"], type="note"))

        request = {"spec": auto["spec"], "queue": "gpu"}
        waiting = server.run(server.api.post("runs/", json=request).json()["id"])
        assert waiting["status"] == "queued"
        assert waiting["obstacle"].endswith(worker["gpu_fault"])
    assert "This worker takes no GPU runs, because" in (tmp_path / "serve.log").read_text()


def test_a_run_on_a_gpu_worker_fails_rather_than_take_the_cpu(db, stored, monkeypatch):
    from jobs.models import Run, Worker
    from jobs.worker.registry import execute_job

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    fields = {"host": "here", "pid": 1, "cores": 1, "memory": {}, "seen": "2027-01-01T00:00Z"}
    run = stored.run()
    execute_job(Run.claim(run.pk, worker=Worker.objects.create(gpus=[{"id": "a"}], **fields)))
    run.refresh_from_db()
    assert run.status == "failed"
    assert run.error.startswith("this run needs a GPU, but torch")
