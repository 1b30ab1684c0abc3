from contextlib import nullcontext

import psutil

from tests.support.server import Server, wait_for

DUPLICATES = """
from jobs.scheduling.celery import send_task
from jobs.models import Worker
for worker in Worker.objects.alive().filter(queue="runs"):
    for _ in range(20):
        send_task("errata.runs", [worker.pk], worker.celery_queue)
"""


def test_a_killed_trainer_fails_with_the_reason_and_can_be_resumed(site):
    pk = site.begin()
    site.trainers(pk)[0].kill()
    assert "lack of memory" in site.wait_until_ended(pk)["error"]
    assert site.api.post(f"runs/{pk}/resume/").status_code == 200
    site.check_whole(pk)
    assert "Resumed from step" in str(site.events(pk, type="note"))
    assert site.api.post(f"runs/{pk}/resume/").status_code == 400


def test_another_worker_takes_over_from_a_killed_one(site):
    pk = site.begin()
    trainers = site.trainers(pk)
    site.worker_of(pk).kill()
    assert psutil.wait_procs(trainers, 5)[1] == []
    site.check_whole(pk)
    assert site.attempts(pk) == 2


def test_a_run_does_not_notice_a_killed_web_server(site):
    pk = site.begin()
    site.children("webapp.server")[0].kill()
    site.check_whole(pk)
    assert site.attempts(pk) == 1


def test_everything_killed_at_once_goes_on_at_the_next_start(site):
    pk = site.begin()
    tops = [site.process, *(worker for worker in site.workers if worker.poll() is None)]
    below = [child for top in tops for child in psutil.Process(top.pid).children(recursive=True)]
    for top in tops:
        top.kill()
        top.wait()
    assert psutil.wait_procs(below, 10)[1] == []
    site.start()
    site.add_worker()
    site.check_whole(pk)
    assert site.attempts(pk) == 2


def test_a_wiped_redis_loses_neither_a_running_run_nor_a_queued_one(site):
    pk = site.begin()
    site.broker().kill()
    queued = site.launch(max_steps=1)
    site.check_whole(pk)
    assert site.wait_until_ended(queued)["status"] == "succeeded"
    assert site.attempts(pk) == site.attempts(queued) == 1


def test_a_run_trains_on_while_the_database_restarts(site):
    pk = site.begin()
    site.restart_database()
    site.check_whole(pk)
    assert site.attempts(pk) == 1 or not site.postgres


def test_a_worker_that_is_frozen_and_thawed_writes_nothing_more(site):
    pk = site.begin()
    frozen = [site.worker_of(pk), *site.trainers(pk)]
    with nullcontext() if site.postgres else site.lock():  # frozen with that lock, it stops all
        for process in frozen:
            process.suspend()
    try:
        wait_for(lambda: site.attempts(pk) == 2)
    finally:
        for process in frozen:
            process.resume()
    site.check_whole(pk)
    assert site.attempts(pk) == 2
    assert frozen[0].pid in [worker["pid"] for worker in site.run_workers()]


def test_twenty_duplicate_messages_start_a_run_once(site):
    pk = site.launch(max_steps=1)
    site.command("shell", "-v0", "-c", DUPLICATES)
    running = site.begin()
    site.command("shell", "-v0", "-c", DUPLICATES)
    site.check_whole(running)
    assert site.wait_until_ended(pk)["status"] == "succeeded"
    assert site.attempts(pk) == site.attempts(running) == 1


def test_a_backup_of_a_busy_server_is_restored_elsewhere(site, tmp_path, model_dir):
    done = site.launch(max_steps=1)
    results = site.wait_until_ended(done)["results"]
    pk = site.begin()
    site.api.post(f"runs/{pk}/cancel/")
    assert site.wait_until_ended(pk)["status"] == "cancelled"
    site.command("backup", tmp_path / "backup")

    database = site.postgres.new_database() if site.postgres else ""
    copy = type(site)(tmp_path / "home", model_dir, DATABASE_URL=database)
    copy.home.mkdir()
    copy.command("restore", tmp_path / "backup")
    hidden = (site.home / "datasets").rename(site.home / "hidden")
    try:
        with copy:
            copy.unbroken, copy.api.headers = site.unbroken, site.api.headers  # the old token
            assert copy.run(done)["results"] == results
            assert copy.api.get(f"runs/{done}/model/").content.startswith(b"PK")
            copy.api.post(f"runs/{pk}/resume/")
            copy.check_whole(pk)
            assert "Resumed from step" in str(copy.events(pk, type="note"))
    finally:
        hidden.rename(site.home / "datasets")


def test_the_watchdog_ends_a_hung_trainer_and_the_run_goes_on(tmp_path, model_dir, tiny):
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
