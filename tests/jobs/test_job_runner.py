"""The outcomes that JobRunner stores, tested with an export job."""

import threading
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from jobs.models import Export
from jobs.scheduling import job_runner
from jobs.worker import reaper
from jobs.worker.export_runner import ExportRunner
from jobs.worker.registry import execute_job


@pytest.fixture
def export(stored):
    """A claimed export of a run that has no model."""
    run = stored.run()
    run.folder.root.mkdir(parents=True)
    return Export.claim(Export.objects.create(run=run).pk)


def outcome():
    return Export.objects.values_list("status", "error").get()


def runner_that_raises(error, max_retries=2):
    def run(self):
        raise error

    return type("Runner", (ExportRunner,), {"run": run, "max_retries": max_retries})


def test_a_job_fails_with_the_message_of_its_child_process(export):
    execute_job(export)
    status, error = outcome()
    assert status == "failed"
    assert str(export.run.folder.root) in error


def test_a_job_goes_back_in_the_queue_when_its_worker_shuts_down(export, monkeypatch):
    monkeypatch.setattr(job_runner, "shutdown_requested", threading.Event())
    job_runner.shutdown_requested.set()
    execute_job(export)
    assert outcome() == ("queued", "")
    assert Export.objects.get().workers_lost == 0


def test_an_unexpected_error_fails_the_job_at_once(export):
    runner_that_raises(ValueError("bad \0 value"))(export).execute()
    assert outcome() == ("failed", "bad \ufffd value")


def test_a_database_outage_is_retried_until_no_retries_are_left(export):
    runner = runner_that_raises(OperationalError("connection lost"), max_retries=1)
    runner(export).execute()
    assert outcome() == ("queued", "")
    runner(Export.claim(export.pk)).execute()
    assert outcome() == ("failed", "connection lost")


def test_a_worker_that_lost_a_job_stores_no_outcome(export):
    Export.objects.update(attempt=export.attempt + 1)
    execute_job(export)
    runner_that_raises(ValueError("late"))(export).execute()
    assert outcome() == ("running", "")


def test_an_export_whose_worker_died_is_not_retried(export):
    Export.objects.update(lease_until=timezone.now() - timedelta(seconds=5))
    reaper.requeue_lost_jobs()
    assert outcome() == ("failed", "its worker died")
