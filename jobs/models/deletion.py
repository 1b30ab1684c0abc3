"""The one lock between deleting a row and work that needs the row."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction
from django.db.models import Model

from mtcore.core.errors import InputError, SpecError

_ADVISORY_LOCK_ID = int.from_bytes(b"errata")


class DeletedError(InputError):
    """Something that this work needs was deleted after the work had begun."""


class DeletedSpecInputError(SpecError, DeletedError):
    """A dataset or a run that a spec names was deleted during the launch."""


@contextmanager
def deletion_lock(*needed: Model) -> Iterator[None]:
    """A transaction during which nothing is deleted. Raises DeletedError if a needed row is gone.

    Every delete takes this lock, and so does every write that refers to a row that can be deleted.
    There is one lock for all rows, so its holders cannot deadlock. Take it before any other write
    in a transaction, and do no slow work under it.
    """
    with transaction.atomic():
        # In SQLite, each of our transactions already holds the database's only write lock.
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK_ID])
        for row in needed:
            if is_deleted(row):
                raise DeletedError(f"the {row._meta.verbose_name} “{row}” has just been deleted")
        yield


def is_deleted(row: Model) -> bool:
    return not type(row)._default_manager.filter(pk=row.pk).exists()
