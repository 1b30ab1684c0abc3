"""Abstract models: rows that have an owner, and jobs that a worker holds under a lease."""

from contextlib import nullcontext
from datetime import timedelta
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models, transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from jobs.models.deletion import deletion_lock

MAX_ID = 2**62  # a larger number in a query makes SQLite fail
LEASE_DURATION = timedelta(seconds=settings.LEASE_SECONDS)
LEASE_RENEWAL_SECONDS = settings.LEASE_SECONDS / 12


class OwnedModel(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Django would insert a row again if it was deleted after it was read."""
        with nullcontext() if self._state.adding else deletion_lock(self):
            super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        raise NotImplementedError

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with deletion_lock(self):
            return super().delete(*args, **kwargs)

    def is_editable_by(self, user: User) -> bool:
        return bool(user.is_superuser or user.pk == self.owner_id)


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class LeaseLost(Exception):
    """This worker no longer holds the job, and must not write anything more."""


class Job(models.Model):
    """A background job. The row has all its state, as Celery messages may be lost or repeated."""

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED, db_index=True)
    attempt = models.PositiveIntegerField(default=0)  # a fencing token; each claim increments it
    lease_until = models.DateTimeField(null=True)
    workers_lost = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True

    @classmethod
    def claim(cls, pk: int, **fields: object) -> Self | None:
        """Take a queued job. If several workers try at once, all but one get None."""
        jobs = cls._default_manager
        # Without the transaction, a worker that stalls after the update could read a later attempt.
        with transaction.atomic():
            is_claimed = jobs.filter(pk=pk, status=Status.QUEUED).update(
                status=Status.RUNNING,
                attempt=F("attempt") + 1,
                lease_until=Now() + LEASE_DURATION,
                **fields,
            )
            return jobs.get(pk=pk) if is_claimed else None

    def leased_row(self) -> QuerySet[Self]:
        """A queryset that selects this job only while this attempt holds the lease."""
        jobs = type(self)._default_manager
        return jobs.filter(pk=self.pk, status=Status.RUNNING, attempt=self.attempt)

    def renew_lease(self, **fields: object) -> None:
        """Extend the lease and write `fields`, or raise LeaseLost."""
        if not self.leased_row().update(lease_until=Now() + LEASE_DURATION, **fields):
            raise LeaseLost
