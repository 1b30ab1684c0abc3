"""Waiting out a database that is restarting."""

import logging
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection

from jobs.scheduling.celery import shutdown_requested

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# InternalError is how PostgreSQL ends a transaction that has stalled.
DB_OUTAGE_ERRORS = (OperationalError, InterfaceError, InternalError)
_WHILE_STOPPING = 10  # tries


def retry_on_db_outage(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """The work must be safe to repeat: a lost connection leaves unknown whether it was done."""
    tries = 0
    while True:
        try:
            return work(*args, **kwargs)
        except DB_OUTAGE_ERRORS as error:
            tries += 1
            if shutdown_requested.is_set() and tries >= _WHILE_STOPPING:
                raise
            if tries == 1:
                logger.warning("Waiting for the database: %s", error)
            connection.close()
            time.sleep(min(0.1 * 2 ** min(tries, 4), 1))
