"""A reviewer's correction of a translation."""

from django.db import models

from jobs.models.base import OwnedModel
from mtcore.core.languages import Direction
from mtcore.core.segments import Annotation, Segment
from mtcore.data.ratings import Rating


class Correction(OwnedModel):
    """One reviewer's correction of one translation. It is kept if its run is deleted."""

    run = models.ForeignKey("Run", models.SET_NULL, null=True, related_name="corrections")
    test = models.PositiveSmallIntegerField()  # `test` and `number` mean the same as in Translation
    number = models.PositiveIntegerField()
    system = models.CharField(max_length=200)
    author = models.CharField(max_length=150)  # kept if the account is deleted
    source_lang = models.CharField(max_length=35)
    target_lang = models.CharField(max_length=35)
    source = models.TextField()
    reference = models.TextField(blank=True)
    translation = models.TextField()
    spans = models.JSONField(null=True)  # a list of Mark; null if only the text was edited
    edit = models.TextField(blank=True)
    updated = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["run", "test", "number", "system", "owner"], name="one_correction_each"
            )
        ]

    def __str__(self) -> str:
        return f"{self.author}'s correction of segment {self.number}"

    def get_absolute_url(self) -> str:
        return "/corrections/"

    @property
    def version(self) -> str:
        """Changes each time that the correction is saved."""
        return self.updated.isoformat()

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)

    @property
    def rating(self) -> Rating:
        """A rating with the reviewer's spans. If they gave none, it marks what the edit changed."""
        rating = Rating(
            translation=self.translation,
            spans=self.spans,
            system=self.system,
            doc=f"run-{self.run_id or 'deleted'}-{self.test}",
            seg_id=str(self.number),
            rater=self.author,
        )
        rating.spans = rating.marks(Segment(self.source, (self.edit,), self.direction))
        return rating

    @property
    def annotation(self) -> Annotation:
        return self.rating.annotation(Segment(self.source, (), self.direction))
