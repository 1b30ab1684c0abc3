"""The job that exports a run's model."""

from pathlib import Path

from django.db import models

from jobs.models.base import Job
from jobs.models.run import Run


class Export(Job):
    """A job that converts a run's model to CTranslate2."""

    run = models.OneToOneField(Run, models.CASCADE, related_name="export")
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"the export of run {self.run_id}"

    @property
    def folder(self) -> Path:
        return self.run.root / f"ctranslate2-{self.attempt}"
