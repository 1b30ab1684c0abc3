"""A run, its event log and the index of its translations."""

import builtins
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone
from pydantic import BaseModel, JsonValue, TypeAdapter

from jobs.models.base import Job, OwnedModel, Status
from jobs.models.dataset import Dataset
from jobs.models.model_kind import ModelKind, model_kind_of
from jobs.models.pydantic_field import PydanticField
from jobs.models.spec_field import SpecField
from mtcore.core.errors import InputError
from mtcore.reporting.results import Result, RunFolder, SegmentOutputs, Summary, TestSummary

EventT = TypeVar("EventT", bound=BaseModel)


class StageProgress(BaseModel):
    """The progress of the stage that a run is in."""

    stage: str
    done: int
    total: int
    since: float
    """When the stage started, as a Unix time."""
    skipped: int = 0
    """How many of `done` took no time, because a checkpoint or the cache had them."""


class Run(Job, OwnedModel):
    class Queue(models.TextChoices):
        AUTO = "auto", "Automatic"
        GPU = "gpu", "GPU"
        CPU = "cpu", "CPU"

    name = models.CharField(max_length=200)
    spec = SpecField()  # with every default written out
    pins = models.JSONField()
    datasets = models.ManyToManyField(Dataset, related_name="runs")
    sweep = models.ForeignKey("Sweep", models.SET_NULL, null=True, related_name="runs")
    cell = models.JSONField(default=dict)  # its values in the sweep's grid
    queue = models.CharField(max_length=4, choices=Queue, default=Queue.AUTO)
    priority = models.SmallIntegerField(
        default=0,
        validators=[MinValueValidator(-100), MaxValueValidator(100)],
        help_text="From -100 to 100. Higher starts sooner.",
    )
    gpus = models.PositiveSmallIntegerField(default=1)  # how many it uses on a GPU worker
    worker = models.ForeignKey("Worker", models.SET_NULL, null=True, related_name="runs")
    cancel_requested = models.BooleanField(default=False)
    started = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)
    running_since = models.DateTimeField(null=True)  # the start of the attempt in progress
    past_duration = models.DurationField(null=True)  # the running time of the attempts that ended
    error = models.TextField(blank=True)
    progress = PydanticField(TypeAdapter(StageProgress | None), null=True)
    results = PydanticField(TypeAdapter(list[Result]), default=list)
    summary = PydanticField(TypeAdapter(Summary | None), null=True)
    checkpoint = models.CharField(max_length=100, blank=True)  # a folder, relative to `root`
    checkpoint_seq = models.PositiveBigIntegerField(default=0)  # the event that announced it
    last_seq = models.PositiveBigIntegerField(default=0)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/runs/{self.pk}/"

    @property
    def is_active(self) -> bool:
        return self.status in (Status.QUEUED, Status.RUNNING)

    @property
    def root(self) -> Path:
        return settings.ERRATA_HOME / "runs" / str(self.pk)

    @property
    def folder(self) -> RunFolder:
        """Each attempt has its own folder, since a lease cannot stop a stale worker's writes."""
        return RunFolder(self.root / f"attempt-{self.attempt}")

    @property
    def log_file(self) -> Path:
        return self.folder.root / "log.txt"

    @property
    def test_summaries(self) -> list[TestSummary]:
        return self.summary.tests if self.summary else []

    @property
    def kept_step(self) -> int | None:
        return self.summary.kept_step if self.summary else None

    @property
    def model_kind(self) -> ModelKind:
        return model_kind_of(self.spec["method"])

    @property
    def has_model(self) -> bool:
        return self.status == Status.SUCCEEDED and self.kept_step is not None

    @property
    def has_translator(self) -> bool:
        return self.has_model and self.model_kind.translates

    @property
    def is_comparable(self) -> bool:
        """Whether it has scored translations, which can be compared with those of other runs."""
        return bool(self.test_summaries) and self.model_kind.translates

    def require_model(self) -> None:
        """Raise InputError unless the run has a model that can be used."""
        if not self.has_model:
            raise InputError("this run has no tuned model")
        if self.summary and self.summary.export_error:
            raise InputError(self.summary.export_error)

    def require_translator(self) -> None:
        self.require_model()
        if not self.model_kind.translates:
            raise InputError("this run's model is an annotator, which does not translate")

    @property
    def duration(self) -> timedelta | None:
        """The time spent running. It leaves out the time that a resumed run was stopped."""
        return self.duration_until(timezone.now())

    def duration_until(self, moment: datetime) -> timedelta | None:
        if self.started is None:
            return None
        if self.past_duration is None:  # version 1 stored only the start and the end
            return (self.finished or moment) - self.started
        running = moment - self.running_since if self.running_since else timedelta()
        return self.past_duration + max(running, timedelta())

    @property
    def time_left(self) -> timedelta | None:
        """The time that the current stage still needs, at its speed so far."""
        progress = self.progress
        if progress is None or progress.done <= progress.skipped:
            return None
        seconds = timezone.now().timestamp() - progress.since
        seconds_per_item = seconds / (progress.done - progress.skipped)
        return timedelta(seconds=seconds_per_item * (progress.total - progress.done))


class Event(models.Model):
    """One numbered entry of a run's log. Clients ask for the events after a given `seq`."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="events", db_index=False)
    seq = models.PositiveBigIntegerField()
    type = models.CharField(max_length=16)
    step = models.PositiveBigIntegerField(null=True)  # a column, so a long curve can be sampled
    data = models.JSONField()

    class Meta:
        ordering = ["seq"]
        constraints = [models.UniqueConstraint(fields=["run", "seq"], name="event_seq")]
        indexes = [models.Index(fields=["run", "type", column]) for column in ("seq", "step")]

    def __str__(self) -> str:
        return f"{self.type} {self.seq}"

    def as_json(self) -> dict[str, JsonValue]:
        """The stored JSON, which the API and the socket pass on without parsing it."""
        return {"seq": self.seq, "type": self.type, **self.data}

    def parse(self, event_class: builtins.type[EventT]) -> EventT:
        return event_class.model_validate(self.as_json())


class Translation(models.Model):
    """One test segment of a finished run, with columns for the heatmap to sort and filter by."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="translations", db_index=False)
    test = models.PositiveSmallIntegerField()  # the index of its test set in the run's summary
    number = models.PositiveIntegerField()  # its position in the test set, from 1
    gain = models.FloatField(null=True)
    # The worst error severity of the first system and of the last, or "none" or "unscored".
    base_worst = models.CharField(max_length=8)
    tuned_worst = models.CharField(max_length=8)
    offset = models.PositiveBigIntegerField()  # where its line starts in translations-N.jsonl
    text = models.TextField()  # for searching; case-folded here, since SQLite folds only ASCII

    class Meta:
        ordering = ["test", "number"]
        indexes = [
            models.Index(fields=["run", "test", *columns, "base_worst", "tuned_worst"])
            for columns in (["number"], ["gain", "number"])
        ]

    def __str__(self) -> str:
        return f"segment {self.number}"

    def read_outputs(self) -> SegmentOutputs:
        with self.run.folder.translations(self.test).open("rb") as lines:
            lines.seek(self.offset)
            return SegmentOutputs.model_validate_json(lines.readline())
