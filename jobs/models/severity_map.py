"""A named set of rewards, one for each error severity."""

import math

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from jobs.models.base import OwnedModel
from mtcore.core import segments

WEIGHT_FIELDS = list(segments.SeverityMap.model_fields)
NAME_ERRORS = {
    "invalid": "A name can have only the letters A to Z, digits, hyphens and underscores.",
    "unique": "Another severity map has this name.",
}


def not_nan(value: float) -> None:
    if math.isnan(value):
        raise ValidationError("Enter a number.")


def _weight_field() -> "models.FloatField[float, float]":
    return models.FloatField(validators=[not_nan, MinValueValidator(-1e6), MaxValueValidator(1e6)])


class SeverityMap(OwnedModel):
    name = models.SlugField(max_length=100, unique=True)
    correct = _weight_field()
    minor = _weight_field()
    major = _weight_field()
    critical = _weight_field()
    built_in = models.BooleanField(default=False, editable=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return "/severity-maps/"

    def is_editable_by(self, user: User) -> bool:
        return not self.built_in and super().is_editable_by(user)

    def clean(self) -> None:
        values = {getattr(self, name) for name in WEIGHT_FIELDS}
        if len(values) == 1 and None not in values:
            raise ValidationError("With four equal weights, a model has nothing to learn from.")

    @property
    def weights(self) -> segments.SeverityMap:
        return segments.SeverityMap(**{name: getattr(self, name) for name in WEIGHT_FIELDS})
