"""A group of runs, one for each cell of a grid of options."""

from django.db import models

from jobs.models.base import OwnedModel
from jobs.models.spec_field import SpecField


class Sweep(OwnedModel):
    name = models.CharField(max_length=200)
    spec = SpecField()  # the options that all its runs share, as the user gave them
    axes = models.JSONField()  # [option, values] pairs, since PostgreSQL reorders an object's keys

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/sweeps/{self.pk}/"

    @property
    def grid(self) -> dict[str, list[object]]:
        return dict(self.axes)
