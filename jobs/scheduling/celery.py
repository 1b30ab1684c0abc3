"""The Celery app. A message only notifies a worker; the job itself is in the database."""

import logging
import threading
from collections.abc import Sequence

from celery import Celery, signals
from django.conf import settings
from django.db import transaction
from kombu.exceptions import OperationalError

from jobs.models.base import Job

logger = logging.getLogger(__name__)

app = Celery("errata", include=["jobs.tasks"], fixups=[])
app.conf.update(
    broker_url=settings.REDIS_URL.replace("unix://", "redis+socket://"),
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,  # keep trying until Redis is back
    task_ignore_result=True,
    # With late acknowledgement, a job that takes over an hour would be sent to a second worker.
    task_acks_late=False,
    worker_disable_prefetch=True,  # a prefetched job could wait while another worker is idle
    worker_prefetch_multiplier=1,
    worker_cancel_long_running_tasks_on_connection_loss=False,
)

shutdown_requested = threading.Event()  # set when this worker is told to stop


@signals.worker_shutting_down.connect
def _on_shutdown(**_: object) -> None:
    shutdown_requested.set()


def send_task(task: str, arguments: Sequence[object], queue: str) -> None:
    try:
        app.send_task(task, arguments, queue=queue, retry=False)
    except OperationalError:
        logger.warning("Redis cannot be reached; queued work starts when it is back.")


def notify_data_worker(job: Job) -> None:
    """Notify a data worker of a queued job, once the row is committed."""
    transaction.on_commit(lambda: send_task("errata.job", [type(job).__name__, job.pk], "data"))
