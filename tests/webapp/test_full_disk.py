"""ERRATA_HOME fills up. Mounting a small disk needs privileges, so these tests simulate one."""

import errno
import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError, connection

from jobs.models import Run
from jobs.scheduling import broker, disk, dispatch
from jobs.services import runs
from jobs.worker import supervisor
from jobs.worker.registry import execute_job
from mtcore.cli.main import _error_message
from mtcore.core.errors import DISK_FULL, InputError
from mtcore.runtime import processes
from tests.jobs.test_dispatch import make_worker

# It reports a stage, starts a checkpoint, and then never ends.
TRAINER = """
import pathlib, sys, time
pathlib.Path(sys.argv[1], "checkpoint-000000001.partial").mkdir()
print('{"type": "stage", "name": "Train", "state": "started"}', flush=True)
time.sleep(600)
"""


class SmallDisk:
    """Its free space is what the files leave. With none, SQLite's writes fail as they really do."""

    def __init__(self, home):
        self._home = home
        self._capacity = 10**9

    def fill(self):
        self._capacity -= self.usage().free

    def usage(self, _=None):
        used = sum(file.stat().st_size for file in self._home.rglob("*") if file.is_file())
        return SimpleNamespace(free=max(self._capacity - used, 0))

    def execute_sql(self, execute, sql, *arguments):
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and not self.usage().free:
            raise OperationalError("database or disk is full")
        return execute(sql, *arguments)


@pytest.fixture
def small_disk(stored, settings, monkeypatch):
    small_disk = SmallDisk(settings.ERRATA_HOME)
    monkeypatch.setattr(shutil, "disk_usage", small_disk.usage)
    monkeypatch.setattr(broker, "is_reachable", lambda: True)
    disk.update_reserve()
    with connection.execute_wrapper(small_disk.execute_sql):
        yield small_disk


@pytest.fixture
def old_run(stored):
    run = stored.run()
    runs.cancel(run)
    run.root.mkdir(parents=True)
    with (run.root / "weights").open("wb") as file:
        file.truncate(10**8)
    return run


def test_a_run_fails_when_the_disk_fills_and_deleting_a_run_frees_space(
    api, stored, small_disk, old_run, monkeypatch, settings
):
    run, next_run, worker = stored.run(), stored.run(), make_worker()
    store_events = supervisor._store_events

    def fill_and_store(*arguments):
        small_disk.fill()
        store_events(*arguments)

    monkeypatch.setattr(supervisor, "_store_events", fill_and_store)
    command = [sys.executable, "-c", TRAINER, run.root / "attempt-1"]
    monkeypatch.setattr(processes, "python_command", lambda *_: command)
    assert api.get("/health/").json() == {"database": True, "broker": True, "disk": True}
    execute_job(dispatch.claim_next(worker))

    shown = api.get(f"/api/v1/runs/{run.pk}/").json()
    assert (shown["status"], shown["error"]) == ("failed", DISK_FULL)
    assert not list(run.root.rglob("*.partial"))
    health = api.get("/health/")
    assert (health.status_code, health.json()["disk"]) == (503, False)
    assert dispatch.claim_next(worker) is None
    assert "the disk is full" in api.get(f"/api/v1/runs/{next_run.pk}/").json()["obstacle"]

    assert api.delete(f"/api/v1/runs/{old_run.pk}/").status_code == 204
    disk.update_reserve()
    assert (settings.ERRATA_HOME / "reserved-space").stat().st_size == disk.RESERVE_BYTES
    assert api.get("/health/").status_code == 200
    assert dispatch.claim_next(worker) == next_run


def test_a_run_can_be_deleted_even_if_another_program_has_used_the_reserve(
    pages, small_disk, old_run
):
    disk.release_reserve()
    small_disk.fill()
    assert pages.post(f"/runs/{old_run.pk}/delete/").url == "/"
    assert not Run.objects.exists()
    assert not disk.is_full()


def test_an_import_or_a_split_on_a_full_disk_is_refused_with_that_reason(
    api, pages, stored, small_disk, settings
):
    dataset = stored.dataset()
    small_disk.fill()
    fields = {"source_lang": "en", "target_lang": "de"}
    file = SimpleUploadedFile("a.tsv", b"en\tde\na\tb\n")
    for response in (
        api.post("/api/v1/datasets/", fields | {"file": file}, format="multipart"),
        pages.post(f"/datasets/{dataset.pk}/split/", {"dev": 5, "test": 5}),
    ):
        assert response.status_code == 507
        assert "disk is full; delete a run or a dataset" in response.text
    assert not list((settings.ERRATA_HOME / "uploads").iterdir())
    assert api.delete(f"/api/v1/datasets/{dataset.pk}/").status_code == 204


def test_a_message_that_only_quotes_the_systems_words_is_not_taken_for_a_full_disk():
    words = os.strerror(errno.ENOSPC)
    assert _error_message(InputError(f"line 1 reads “{words}”")) == f"line 1 reads “{words}”"
    assert _error_message(RuntimeError(f"cannot save: {words} (os error 28)")) == DISK_FULL
