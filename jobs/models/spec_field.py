from typing import Any

from django.db import models
from django.db.models.expressions import Col

from mtcore.config.upgrades import upgrade_spec


class SpecField(models.JSONField):
    """A stored spec, which is always read in the current version."""

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        value = super().from_db_value(value, expression, connection)
        is_whole_spec = isinstance(expression, Col)  # and not one key, as in `spec__method`
        return upgrade_spec(value) if is_whole_spec and value is not None else value
