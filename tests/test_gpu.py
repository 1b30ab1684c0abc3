"""Runs `make gpu-check` without a GPU, and tests a worker whose GPU torch cannot use."""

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
BLOCKED_PACKAGES = ["django", "celery", "channels", "redis", "pytest", "trl", "ctranslate2"]


def run_gpu_check(*arguments):
    """Run the checks in a process that cannot import the server's or the tests' packages."""
    code = f"import sys, runpy; sys.modules.update(dict.fromkeys({BLOCKED_PACKAGES}));"
    code += "runpy.run_module('tests.gpu', run_name='__main__')"
    process = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_every_method_and_metric_runs_on_a_simulated_accelerator_with_few_waits():
    output = run_gpu_check("--device", "simulated")
    assert output.count("passed: ") >= 35
    assert "passed: waits in a PPO step" in output


def test_the_timings_run_at_a_tiny_size_on_the_cpu():
    assert run_gpu_check("--device", "cpu", "timing", "LoRA").count("x |\n") == 6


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
    """An environment in which nvidia-smi lists a GPU that torch does not find."""
    nvidia_smi = tmp_path / "bin/nvidia-smi"
    nvidia_smi.parent.mkdir()
    nvidia_smi.write_text("#!/bin/sh\necho 'GPU-none, 81920, 0, NVIDIA H100'\n")
    nvidia_smi.chmod(0o700)
    return {
        "PATH": f"{nvidia_smi.parent}{os.pathsep}{os.environ['PATH']}",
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
        auto_run = server.wait_until_ended(server.launch())
        assert auto_run["status"] == "succeeded"
        assert "This run uses the CPU, because torch" in str(
            server.events(auto_run["id"], type="note")
        )

        request = {"spec": auto_run["spec"], "queue": "gpu"}
        gpu_run = server.run(server.api.post("runs/", json=request).json()["id"])
        assert gpu_run["status"] == "queued"
        assert gpu_run["obstacle"].endswith(worker["gpu_fault"])
    assert "This worker takes no GPU runs, because" in (tmp_path / "serve.log").read_text()


def test_a_run_on_a_gpu_worker_fails_instead_of_falling_back_to_the_cpu(db, stored, monkeypatch):
    from jobs.models import Run, Worker
    from jobs.worker.registry import execute_job

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    fields = {"host": "here", "pid": 1, "cores": 1, "memory": {}, "seen": "2027-01-01T00:00Z"}
    run = stored.run()
    execute_job(Run.claim(run.pk, worker=Worker.objects.create(gpus=[{"id": "a"}], **fields)))
    run.refresh_from_db()
    assert run.status == "failed"
    assert run.error.startswith("this run needs a GPU, but torch")
