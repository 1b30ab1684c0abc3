"""A JSON column whose value is a pydantic type in Python."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.expressions import Col, Expression
from pydantic import JsonValue, TypeAdapter
from pydantic_core import from_json, to_json

from jobs.models.sanitize import replace_nul

T = TypeVar("T")


def to_json_data(value: object) -> JsonValue:
    """Convert pydantic models to plain JSON data. A number that is not finite becomes None."""
    return from_json(to_json(value))


class PydanticField(models.JSONField, Generic[T]):
    """Pydantic parses the stored text directly, which takes about as long as `json.loads`."""

    def __init__(self, adapter: TypeAdapter[T], **options: Any) -> None:
        super().__init__(**options)
        self._adapter = adapter

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> T: ...  # type: ignore[override]

    def from_db_value(
        self, value: str | None, expression: Expression, connection: BaseDatabaseWrapper
    ) -> object:
        is_whole_value = isinstance(expression, Col)  # and not one key, as in `summary__verdict`
        if is_whole_value and value is not None:
            return self._adapter.validate_json(value)
        return super().from_db_value(value, expression, connection)

    def get_db_prep_save(self, value: object, connection: BaseDatabaseWrapper) -> object:
        if not isinstance(value, Expression):
            value = replace_nul(to_json_data(value))
        return super().get_db_prep_save(value, connection)

    # Migrations see a plain JSONField, so they do not depend on types that may change.

    def deconstruct(self) -> tuple[str, str, Any, dict[str, Any]]:
        name, _, arguments, options = super().deconstruct()
        return name, "django.db.models.JSONField", arguments, options

    def clone(self) -> Any:
        _, _, arguments, options = self.deconstruct()
        return models.JSONField(*arguments, **options)
