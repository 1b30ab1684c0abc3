"""Retries database work while the database is down."""

import logging
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection

from jobs.scheduling import disk
from jobs.scheduling.celery import shutdown_requested
from mtcore.core.errors import is_disk_full

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# InternalError is raised when PostgreSQL ends a transaction that has stalled.
DB_OUTAGE_ERRORS = (OperationalError, InterfaceError, InternalError)
_MAX_TRIES_DURING_SHUTDOWN = 10


def retry_on_db_outage(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """`work` must be idempotent, since it may have been committed before the connection broke."""
    tries = 0
    while True:
        try:
            return work(*args, **kwargs)
        except DB_OUTAGE_ERRORS as error:
            tries += 1
            if shutdown_requested.is_set() and tries >= _MAX_TRIES_DURING_SHUTDOWN:
                raise
            if tries == 1:
                logger.warning("Waiting for the database: %s", error)
            if is_disk_full(error) or disk.is_full():
                disk.release_reserve()
            connection.close()
            time.sleep(min(0.1 * 2 ** min(tries, 4), 1))
