"""Which worker takes which run, and in what order."""

import os
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.models import Run, Worker
from jobs.scheduling import dispatch
from jobs.services import runs
from jobs.worker import devices
from webapp.management.commands.serve import _run_worker_configs

GPU = {"id": "GPU-a", "name": "Card", "total": 8 * 10**9, "used": 0}


def make_worker(gpus=0, queue="runs", minutes_ago=0):
    return Worker.objects.create(
        host="here",
        pid=1,
        queue=queue,
        cores=2,
        memory=devices.host_memory(),
        gpus=[GPU] * gpus,
        seen=timezone.now() - timedelta(minutes=minutes_ago),
    )


def claim_all(worker):
    """Claim every run that the worker can take, and return their names."""
    return [run.name for run in iter(lambda: dispatch.claim_next(worker), None)]


@pytest.fixture
def enqueue(stored):
    spec = stored.spec()
    return lambda name, devices=1, **fields: runs.launch(
        stored.user, name, spec | {"devices": devices}, **fields
    )


def test_runs_start_by_priority_and_then_oldest_first(enqueue):
    queued = [
        enqueue(name, priority=priority)
        for name, priority in zip("abcd", (0, 5, -1, 0), strict=True)
    ]
    runs.reschedule(queued[3], priority=9)
    assert list(map(dispatch.QueueSnapshot().queue_position, queued)) == [3, 2, 4, 1]
    assert claim_all(make_worker()) == ["d", "b", "a", "c"]


def test_a_place_in_the_queue_counts_only_runs_that_compete_for_the_same_worker(enqueue):
    make_worker(gpus=1)
    make_worker(queue="cpu")
    queued = [enqueue("too large", devices=2), enqueue("also too large", devices=2)]
    queued += [enqueue(queue, queue=queue) for queue in ("gpu", "cpu", "auto", "cpu")]
    assert list(map(dispatch.QueueSnapshot().queue_position, queued)) == [1, 2, 1, 1, 2, 2]


def test_each_worker_takes_only_the_runs_that_match_its_devices(enqueue):
    cpu_worker = make_worker()
    one_gpu_worker = make_worker(gpus=1)
    two_gpu_worker = make_worker(gpus=2)
    enqueue("auto")
    enqueue("cpu", queue="cpu")
    enqueue("gpu", queue="gpu")
    enqueue("pair", devices=2)
    large = enqueue("large", devices=4)
    assert claim_all(cpu_worker) == ["cpu"]
    assert claim_all(one_gpu_worker) == ["auto", "gpu"]
    assert claim_all(two_gpu_worker) == ["pair"]
    assert (
        "needs 4 GPUs on one worker, and none has more than 2"
        in dispatch.QueueSnapshot().blocked_reason(large)
    )


def test_a_run_waits_for_a_gpu_worker_that_is_restarting(enqueue):
    run = enqueue("auto")
    cpu_worker = make_worker()
    gpu_worker = make_worker(gpus=1, minutes_ago=5)
    assert claim_all(cpu_worker) == []
    assert "waits for a GPU worker" in dispatch.QueueSnapshot().blocked_reason(run)
    gpu_worker.seen -= timedelta(hours=1)
    gpu_worker.save()
    assert claim_all(cpu_worker) == ["auto"]


def test_the_pages_show_the_workers_and_why_a_run_is_blocked(enqueue, client, user):
    client.force_login(user)
    gpu_worker = make_worker(gpus=1)
    enqueue("first")
    dispatch.claim_next(gpu_worker)
    blocked = enqueue("stuck", queue="cpu")
    page = client.get("/workers/").text
    assert all(text in page for text in ("Card", "0.0 GB of 8.0 GB", "first", "asks for a CPU"))
    assert "No worker can take it" in client.get(blocked.get_absolute_url()).text
    client.post(f"/runs/{blocked.pk}/reschedule/", {"queue": "auto", "priority": 3})
    assert Run.objects.values_list("queue", "priority").get(pk=blocked.pk) == ("auto", 3)
    assert "No worker can take it" not in client.get(blocked.get_absolute_url()).text


def test_the_server_starts_a_worker_for_each_gpu_that_the_driver_lists(tmp_path, monkeypatch):
    nvidia_smi = tmp_path / "nvidia-smi"
    rows = ["GPU-a, 81920, 1024, NVIDIA H100", "GPU-b, [N/A], [N/A], Other, with a comma"]
    nvidia_smi.write_text("#!/bin/sh\n" + "".join(f"echo '{row}'\n" for row in rows))
    nvidia_smi.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.visible_gpus()[0] == GPU | {
        "name": "NVIDIA H100",
        "total": 80 << 30,
        "used": 1 << 30,
    }
    assigned_devices = [
        environment.get("CUDA_VISIBLE_DEVICES", queue)
        for queue, environment in _run_worker_configs(1)
    ]
    assert assigned_devices == ["GPU-a", "GPU-b", "cpu"]
    assert _run_worker_configs(2)[0] == ("runs", {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [gpu["name"] for gpu in devices.visible_gpus()] == ["Other, with a comma"]
