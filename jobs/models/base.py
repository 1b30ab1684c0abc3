"""Ownership, and the lease under which a worker holds a job."""

from datetime import timedelta
from typing import Self

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models, transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

MAX_ID = 2**62  # a larger number in a query makes SQLite fail
LEASE_DURATION = timedelta(seconds=settings.LEASE_SECONDS)
LEASE_RENEWAL_SECONDS = settings.LEASE_SECONDS / 12


class OwnedModel(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    def get_absolute_url(self) -> str:
        raise NotImplementedError

    def is_editable_by(self, user: User) -> bool:
        return bool(user.is_superuser or user.pk == self.owner_id)


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class LeaseLost(Exception):
    """The job has been taken from this worker, which must now write nothing more."""


class Job(models.Model):
    """The row is the truth. A Celery message only names it, and may be lost or repeated."""

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED, db_index=True)
    attempt = models.PositiveIntegerField(default=0)  # raised by each claim; the fencing token
    lease_until = models.DateTimeField(null=True)
    workers_lost = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True

    @classmethod
    def claim(cls, pk: int, **fields: object) -> Self | None:
        """Take a queued job. Of several workers that try, one gets it."""
        jobs = cls._default_manager
        # In one transaction, or a worker that stalled between the two would read its successor's.
        with transaction.atomic():
            taken = jobs.filter(pk=pk, status=Status.QUEUED).update(
                status=Status.RUNNING,
                attempt=F("attempt") + 1,
                lease_until=Now() + LEASE_DURATION,
                **fields,
            )
            return jobs.get(pk=pk) if taken else None

    def leased_row(self) -> QuerySet[Self]:
        """This row, for as long as this attempt holds it."""
        jobs = type(self)._default_manager
        return jobs.filter(pk=self.pk, status=Status.RUNNING, attempt=self.attempt)

    def renew_lease(self, **fields: object) -> None:
        """Extend the lease and write `fields`, or raise LeaseLost."""
        if not self.leased_row().update(lease_until=Now() + LEASE_DURATION, **fields):
            raise LeaseLost
