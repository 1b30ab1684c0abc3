import os
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.models import Run, Worker
from jobs.scheduling import dispatch
from jobs.services import runs
from jobs.worker import devices
from webapp.management.commands.serve import _run_workers

GPU = {"id": "GPU-a", "name": "Card", "total": 8 * 10**9, "used": 0}


def worker(gpus=0, queue="runs", minutes_ago=0):
    return Worker.objects.create(
        host="here",
        pid=1,
        queue=queue,
        cores=2,
        memory=devices.host_memory(),
        gpus=[GPU] * gpus,
        seen=timezone.now() - timedelta(minutes=minutes_ago),
    )


def taken_by(one):
    return [run.name for run in iter(lambda: dispatch.claim_next(one), None)]


@pytest.fixture
def queue(stored):
    spec = stored.spec()
    return lambda name, devices=1, **fields: runs.launch(
        stored.user, name, spec | {"devices": devices}, **fields
    )


def test_runs_start_by_priority_and_then_in_order(queue):
    made = [queue(name, priority=n) for name, n in zip("abcd", (0, 5, -1, 0), strict=True)]
    runs.reschedule(made[3], priority=9)
    assert list(map(dispatch.QueueSnapshot().queue_position, made)) == [3, 2, 4, 1]
    assert taken_by(worker()) == ["d", "b", "a", "c"]


def test_each_worker_takes_only_what_suits_it(queue):
    cpu, one, two = worker(), worker(1), worker(2)
    queue("auto"), queue("cpu", queue="cpu"), queue("gpu", queue="gpu"), queue("pair", 2)
    large = queue("large", 4)
    assert [taken_by(cpu), taken_by(one), taken_by(two)] == [["cpu"], ["auto", "gpu"], ["pair"]]
    assert (
        "needs 4 GPUs on one worker, and none has more than 2"
        in dispatch.QueueSnapshot().blocked_reason(large)
    )


def test_a_run_waits_for_a_gpu_worker_that_is_restarting(queue):
    run, cpu = queue("auto"), worker()
    away = worker(1, minutes_ago=5)
    assert taken_by(cpu) == []
    assert "waits for a GPU worker" in dispatch.QueueSnapshot().blocked_reason(run)
    away.seen -= timedelta(hours=1)
    away.save()
    assert taken_by(cpu) == ["auto"]


def test_the_pages_show_workers_places_and_obstacles(queue, client, user):
    client.force_login(user)
    card = worker(1)
    queue("first"), dispatch.claim_next(card)
    stuck = queue("stuck", queue="cpu")
    page = client.get("/workers/").text
    assert all(text in page for text in ("Card", "0.0 GB of 8.0 GB", "first", "asks for a CPU"))
    assert "No worker can take it" in client.get(stuck.get_absolute_url()).text
    client.post(f"/runs/{stuck.pk}/reschedule/", {"queue": "auto", "priority": 3})
    assert Run.objects.values_list("queue", "priority").get(pk=stuck.pk) == ("auto", 3)
    assert "No worker can take it" not in client.get(stuck.get_absolute_url()).text


def test_the_server_starts_a_worker_for_each_gpu_that_the_driver_lists(tmp_path, monkeypatch):
    driver = tmp_path / "nvidia-smi"
    rows = ["GPU-a, 81920, 1024, NVIDIA H100", "GPU-b, [N/A], [N/A], Other, with a comma"]
    driver.write_text("#!/bin/sh\n" + "".join(f"echo '{row}'\n" for row in rows))
    driver.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.visible_gpus()[0] == GPU | {
        "name": "NVIDIA H100",
        "total": 80 << 30,
        "used": 1 << 30,
    }
    shares = [own.get("CUDA_VISIBLE_DEVICES", queue) for queue, own in _run_workers(1)]
    assert shares == ["GPU-a", "GPU-b", "cpu"]
    assert _run_workers(2)[0] == ("runs", {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [gpu["name"] for gpu in devices.visible_gpus()] == ["Other, with a comma"]
