"""Waiting out a database that is restarting."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection

from jobs.scheduling.celery import stopping

logger = logging.getLogger(__name__)

T = TypeVar("T")

# InternalError is how PostgreSQL ends a transaction that has stalled.
OUTAGE = (OperationalError, InterfaceError, InternalError)
_WHILE_STOPPING = 10  # tries


def patiently(work: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """The work must be safe to repeat: a lost connection leaves unknown whether it was done."""
    tries = 0
    while True:
        try:
            return work(*arguments, **options)
        except OUTAGE as error:
            tries += 1
            if stopping.is_set() and tries >= _WHILE_STOPPING:
                raise
            if tries == 1:
                logger.warning("Waiting for the database: %s", error)
            connection.close()
            time.sleep(min(0.1 * 2 ** min(tries, 4), 1))
