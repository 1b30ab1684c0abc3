"""Datasets, and the background job that makes them."""

from pathlib import Path

from django.conf import settings
from django.db import models
from pydantic import TypeAdapter

from jobs.models.base import Job, OwnedModel
from jobs.models.pydantic_field import PydanticField
from mtcore.core.languages import Direction
from mtcore.data.checks import CheckSummary
from mtcore.data.corpus import Corpus


class DataTask(Job):
    """A job that makes datasets from a recipe, and then checks them. It is deleted when it ends."""

    recipe = models.JSONField()
    progress = models.FloatField(default=0)

    def __str__(self) -> str:
        return f"data task {self.pk}"


class Dataset(OwnedModel):
    """An imported corpus. It never changes: cleaning, splitting and merging make new datasets."""

    class Status(models.TextChoices):
        IMPORTING = "importing"
        READY = "ready"
        FAILED = "failed"

    class Ratings(models.TextChoices):
        SPANS = "spans", "rated translation"
        POST_EDITS = "post_edits", "post-edit"

    name = models.CharField(max_length=200)
    source_lang = models.CharField(max_length=35)
    target_lang = models.CharField(max_length=35)
    status = models.CharField(max_length=16, choices=Status, default=Status.IMPORTING)
    error = models.TextField(blank=True)
    error_seen = models.DateTimeField(null=True)  # by its owner; from then on it is not listed
    segments = models.PositiveBigIntegerField(default=0)
    has_references = models.BooleanField(default=False)
    ratings = models.CharField(max_length=10, choices=Ratings, blank=True)
    skipped = models.JSONField(default=dict)
    notes = models.JSONField(default=list)
    checks = PydanticField(TypeAdapter(CheckSummary | None), null=True)
    origin = models.CharField(max_length=500, blank=True)
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    # Shared by the parts of one split, and by their cleaned copies.
    split = models.UUIDField(null=True, db_index=True)
    part = models.CharField(max_length=8, blank=True)  # train, dev or test
    task = models.ForeignKey(DataTask, models.SET_NULL, null=True, related_name="datasets")

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/datasets/{self.pk}/"

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)

    @property
    def path(self) -> Path:
        return settings.ERRATA_HOME / "datasets" / f"{self.pk}.arrow"

    @property
    def is_ready(self) -> bool:
        return self.status == self.Status.READY

    @property
    def row_noun(self) -> str:
        """What the pages call one row of this dataset."""
        return self.get_ratings_display() or ("pair" if self.has_references else "source")

    @property
    def progress(self) -> float | None:
        return self.task.progress if self.task else None

    def siblings(self) -> dict[str, "Dataset"]:
        """The other parts of its split. If a part has been cleaned, this is its newest copy."""
        if not self.split:
            return {}
        others = Dataset.objects.filter(split=self.split, status=self.Status.READY)
        return {other.part: other for other in others.exclude(part=self.part).order_by("pk")}

    def corpus(self) -> Corpus:
        return Corpus(self.path)
