"""A blind human evaluation, its segments and the raters' judgements."""

import uuid

from django.conf import settings
from django.db import models

from jobs.models.base import OwnedModel


class Evaluation(OwnedModel):
    """A blind human evaluation. It copies the text, because its runs may be deleted."""

    class Kind(models.TextChoices):
        DIRECT = "direct", "Scores from 0 to 100"
        AB = "ab", "A/B: the better of two"

    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=8, choices=Kind)
    systems = models.JSONField()  # their names; the first is the baseline
    source_lang = models.CharField(max_length=35)
    target_lang = models.CharField(max_length=35)
    secret = models.UUIDField(default=uuid.uuid4, editable=False)  # seeds each rater's order
    # The people who have seen the result, and so can no longer rate.
    unblinded = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="+", editable=False)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/evaluations/{self.pk}/"


class EvaluationItem(models.Model):
    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="items")
    number = models.PositiveIntegerField()  # the segment's position in the test set, from 1
    source = models.TextField()
    outputs = models.JSONField()  # a text for each system

    class Meta:
        db_table = "jobs_item"
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"segment {self.number}"


class Judgement(models.Model):
    item = models.ForeignKey(EvaluationItem, models.CASCADE, related_name="judgements")
    rater = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)
    rater_name = models.CharField(max_length=150)  # kept if the account is deleted
    scores = models.JSONField()  # one for each system; in A/B, 1 for the winner and otherwise 0

    class Meta:
        constraints = [models.UniqueConstraint(fields=["item", "rater"], name="one_judgement_each")]

    def __str__(self) -> str:
        return f"{self.rater_name}'s judgement"
