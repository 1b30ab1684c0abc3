"""A JSON column that holds a spec."""

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.expressions import Col, Expression

from mtcore.config.upgrades import upgrade_spec


class SpecField(models.JSONField):
    """Upgrades a stored spec to the current version when it is read."""

    def from_db_value(
        self, value: str | None, expression: Expression, connection: BaseDatabaseWrapper
    ) -> object:
        decoded = super().from_db_value(value, expression, connection)
        is_whole_spec = isinstance(expression, Col)  # and not one key, as in `spec__method`
        return upgrade_spec(decoded) if is_whole_spec and decoded is not None else decoded
