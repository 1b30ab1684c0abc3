"""Runs survive killed, frozen and restarted processes, and give the same weights."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import psutil

from tests.support.server import Server, wait_for
from tests.support.texts import TRAIN

SEND_DUPLICATE_MESSAGES = """
from jobs.scheduling.celery import send_task
from jobs.models import Worker
for worker in Worker.objects.alive().filter(queue="runs"):
    for _ in range(20):
        send_task("errata.runs", [worker.pk], worker.celery_queue)
"""


def test_a_killed_trainer_fails_with_the_reason_and_can_be_resumed(fault_server):
    pk = fault_server.launch_until_checkpoint()
    fault_server.training_processes(pk)[0].kill()
    assert "lack of memory" in fault_server.wait_until_ended(pk)["error"]
    assert fault_server.api.post(f"runs/{pk}/resume/").status_code == 200
    fault_server.assert_recovered(pk)
    assert "Resumed from step" in str(fault_server.events(pk, type="note"))
    assert fault_server.api.post(f"runs/{pk}/resume/").status_code == 400


def test_another_worker_takes_over_from_a_killed_one(fault_server):
    pk = fault_server.launch_until_checkpoint()
    training_processes = fault_server.training_processes(pk)
    fault_server.worker_of(pk).kill()
    assert psutil.wait_procs(training_processes, 5)[1] == []
    fault_server.assert_recovered(pk)
    assert fault_server.attempt_count(pk) == 2


def test_a_run_is_not_affected_by_a_killed_web_server(fault_server):
    pk = fault_server.launch_until_checkpoint()
    fault_server.children("webapp.server")[0].kill()
    fault_server.assert_recovered(pk)
    assert fault_server.attempt_count(pk) == 1


def test_a_run_resumes_at_the_next_start_after_every_process_is_killed(fault_server):
    pk = fault_server.launch_until_checkpoint()
    parents = [
        fault_server.process,
        *(worker for worker in fault_server.workers if worker.poll() is None),
    ]
    descendants = [
        child for parent in parents for child in psutil.Process(parent.pid).children(recursive=True)
    ]
    for parent in parents:
        parent.kill()
        parent.wait()
    assert psutil.wait_procs(descendants, 10)[1] == []
    fault_server.start()
    fault_server.add_worker()
    fault_server.assert_recovered(pk)
    assert fault_server.attempt_count(pk) == 2


def test_a_killed_redis_loses_neither_a_running_run_nor_a_queued_one(fault_server):
    pk = fault_server.launch_until_checkpoint()
    fault_server.broker().kill()
    queued = fault_server.launch(max_steps=1)
    fault_server.assert_recovered(pk)
    assert fault_server.wait_until_ended(queued)["status"] == "succeeded"
    assert fault_server.attempt_count(pk) == fault_server.attempt_count(queued) == 1


def test_a_run_keeps_training_while_the_database_restarts(fault_server):
    pk = fault_server.launch_until_checkpoint()
    fault_server.restart_database()
    fault_server.assert_recovered(pk)
    assert fault_server.attempt_count(pk) == 1 or not fault_server.postgres


def test_a_worker_that_was_suspended_past_its_lease_writes_nothing_more(fault_server):
    pk = fault_server.launch_until_checkpoint()
    suspended = [fault_server.worker_of(pk), *fault_server.training_processes(pk)]
    # Hold SQLite's write lock. A worker that was suspended with it would block all other processes.
    with nullcontext() if fault_server.postgres else fault_server.lock_sqlite():
        for process in suspended:
            process.suspend()
    try:
        wait_for(lambda: fault_server.attempt_count(pk) == 2)
    finally:
        for process in suspended:
            process.resume()
    fault_server.assert_recovered(pk)
    assert fault_server.attempt_count(pk) == 2
    assert suspended[0].pid in [worker["pid"] for worker in fault_server.run_workers()]


def test_twenty_duplicate_messages_start_a_run_once(fault_server):
    pk = fault_server.launch(max_steps=1)
    fault_server.command("shell", "-v0", "-c", SEND_DUPLICATE_MESSAGES)
    running = fault_server.launch_until_checkpoint()
    fault_server.command("shell", "-v0", "-c", SEND_DUPLICATE_MESSAGES)
    fault_server.assert_recovered(running)
    assert fault_server.wait_until_ended(pk)["status"] == "succeeded"
    assert fault_server.attempt_count(pk) == fault_server.attempt_count(running) == 1


def test_a_backup_of_a_busy_server_is_restored_elsewhere(fault_server, tmp_path, model_dir):
    finished = fault_server.launch(max_steps=1)
    results = fault_server.wait_until_ended(finished)["results"]
    pk = fault_server.launch_until_checkpoint()
    fault_server.api.post(f"runs/{pk}/cancel/")
    assert fault_server.wait_until_ended(pk)["status"] == "cancelled"
    fault_server.command("backup", tmp_path / "backup")

    database = fault_server.postgres.new_database() if fault_server.postgres else ""
    restored = type(fault_server)(tmp_path / "home", model_dir, DATABASE_URL=database)
    restored.home.mkdir()
    restored.command("restore", tmp_path / "backup")
    hidden = (fault_server.home / "datasets").rename(fault_server.home / "hidden")
    try:
        with restored:
            restored.expected_weights_hash = fault_server.expected_weights_hash
            restored.api.headers = fault_server.api.headers  # the old token must still work
            assert restored.run(finished)["results"] == results
            assert restored.api.get(f"runs/{finished}/model/").content.startswith(b"PK")
            restored.api.post(f"runs/{pk}/resume/")
            restored.assert_recovered(pk)
            assert "Resumed from step" in str(restored.events(pk, type="note"))
    finally:
        hidden.rename(fault_server.home / "datasets")


def test_the_watchdog_ends_a_hung_trainer_and_the_run_resumes(tmp_path, model_dir, tiny):
    tiny("t5")
    with Server(
        tmp_path, model_dir, ERRATA_WATCHDOG_SECONDS="5", ERRATA_LEASE_SECONDS="12"
    ) as server:
        pk = server.launch(max_steps=120, checkpoint_seconds=0.2, guard={"enabled": False})
        wait_for(lambda: server.events(pk, type="checkpoint"))
        [trainer] = server.children(f"runs/{pk}/")
        trainer.suspend()
        assert server.wait_until_ended(pk)["status"] == "succeeded"
        assert not trainer.is_running()
        assert [event["step"] for event in server.events(pk, type="step")] == list(range(1, 121))


def test_requests_that_race_a_delete_either_succeed_or_are_refused_cleanly(fault_server):
    api = fault_server.api

    def race(*requests):
        with ThreadPoolExecutor(len(requests)) as pool:
            responses = [
                pool.submit(api.request, *request, json=body) for *request, body in requests
            ]
        return [response.result().status_code for response in responses]

    for _ in range(4):
        pk = fault_server.upload(TRAIN)
        spec = {"method": "sft", "model": "t5", "source_lang": "en", "target_lang": "de"}
        # No worker has a GPU, so the run stays in the queue.
        launch = {"name": f"race {pk}", "queue": "gpu", "spec": spec | {"train": pk}}
        split, launched, deleted = race(
            ("POST", f"datasets/{pk}/split/", {"dev": 5, "test": 5}),
            ("POST", "runs/", launch),
            ("DELETE", f"datasets/{pk}/", None),
        )
        assert split in (201, 404, 409)
        assert (launched, deleted) in [(201, 400), (400, 204), (409, 204)]

        launch["spec"]["train"] = fault_server.upload(TRAIN)
        run = f"runs/{api.post('runs/', json=launch).json()['id']}/"
        api.post(f"{run}cancel/")
        patched, resumed, deleted = race(
            ("PATCH", run, {"priority": 1}), ("POST", f"{run}resume/", None), ("DELETE", run, None)
        )
        assert patched in (200, 404, 409)
        assert (resumed, deleted) in [(200, 400), (404, 204), (409, 204)]
    for run in api.get("runs/", params={"status": "queued"}).json()["results"]:
        api.post(f"runs/{run['id']}/cancel/")
