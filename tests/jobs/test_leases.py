"""Claiming jobs, and recovering the jobs of a worker that died."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from jobs.models import DataTask, Run
from jobs.models.base import LEASE_DURATION, LeaseLost, Status
from jobs.scheduling import event_log
from jobs.services import runs
from jobs.worker import reaper, supervisor
from mtcore.reporting.events import Progress, Stage, Step


def expire_leases_and_reap(model=Run):
    model.objects.update(lease_until=timezone.now() - timedelta(seconds=5))
    reaper.requeue_lost_jobs()


def test_a_run_can_be_claimed_only_once(stored):
    pk = stored.run().pk
    assert Run.claim(pk).attempt == 1
    assert Run.claim(pk) is None


def test_the_reaper_leaves_a_run_whose_lease_has_not_expired(stored):
    run = Run.claim(stored.run().pk)
    reaper.requeue_lost_jobs()
    assert run.leased_row().exists()


def test_a_worker_that_lost_its_lease_can_write_nothing_more(stored):
    stale = Run.claim(stored.run().pk)
    expire_leases_and_reap()
    assert Run.claim(stale.pk).attempt == 2
    with pytest.raises(LeaseLost):
        stale.renew_lease()
    assert not event_log.append(stale.leased_row(), stale.pk, [Step(step=1, values={})])
    assert not event_log.set_status(stale.leased_row(), stale.pk, Status.SUCCEEDED)
    assert Run.objects.get().status == "running"


def test_a_run_that_keeps_killing_workers_fails(stored):
    pk = stored.run().pk
    while Run.claim(pk):
        expire_leases_and_reap()
    assert Run.objects.values_list("status", "error").get() == ("failed", "its worker died 3 times")


def test_a_cancelled_run_whose_worker_died_is_not_run_again(stored):
    runs.cancel(Run.claim(stored.run().pk))
    expire_leases_and_reap()
    assert Run.objects.get().status == "cancelled"


def test_a_resumed_runs_duration_is_the_time_that_it_spent_running(stored, monkeypatch):
    pk = stored.run().pk
    monkeypatch.setattr(supervisor, "is_complete_checkpoint", lambda folder: True)
    start = timezone.now() - timedelta(days=3)

    def work(day, minutes):
        """An attempt whose worker last renews its lease after this many minutes."""
        now = start + timedelta(days=day)
        run = Run.claim(pk)
        with monkeypatch.context() as clock:
            clock.setattr(timezone, "now", lambda: now)
            supervisor._prepare_attempt(run)
        lease_until = now + timedelta(minutes=minutes) + LEASE_DURATION
        Run.objects.update(lease_until=lease_until, checkpoint="checkpoint-1")
        return run

    event_log.set_status(work(day=0, minutes=5).leased_row(), pk, Status.CANCELLED)
    runs.resume(Run.objects.get())
    assert Run.objects.get().duration == timedelta(minutes=5)
    work(day=1, minutes=7)
    reaper.requeue_lost_jobs()
    event_log.set_status(work(day=2, minutes=1).leased_row(), pk, Status.SUCCEEDED)
    run = Run.objects.get()
    assert (run.started, run.duration) == (start, timedelta(minutes=13))


def test_the_time_left_comes_from_the_steps_that_were_not_skipped(stored):
    run = Run.claim(stored.run().pk)
    supervisor._store_events(run, [Stage(name="Train", state="started")])
    run.progress.since -= 600

    def time_left(done):
        supervisor._store_events(run, [Progress(stage="Train", done=done, total=100, skipped=80)])
        return Run.objects.get().time_left

    assert time_left(80) is None
    assert time_left(85).total_seconds() == pytest.approx(3 * 600, rel=0.1)


def test_a_data_task_whose_worker_died_is_run_again(stored):
    dataset = stored.dataset(checked=False)
    DataTask.claim(dataset.task_id)
    expire_leases_and_reap(DataTask)
    stored.run_data_tasks()
    dataset.refresh_from_db()
    assert dataset.checks.rows == dataset.segments


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", check=True, dry_run=True)
