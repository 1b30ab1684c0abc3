"""OpenAPI schemas for what pydantic models and forms declare."""

from functools import reduce
from operator import or_
from typing import Any

from django import forms
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.types import OpenApiTypes
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from rest_framework import serializers

from mtcore.methods import METHODS

AnySpec = reduce(or_, METHODS.values())


class TypedJSONField(serializers.JSONField):
    """JSON, of which the OpenAPI schema says that it has this type."""

    def __init__(self, kind: Any, **options: Any) -> None:
        super().__init__(**options)
        self.kind = kind


class PydanticJSONField(TypedJSONField):
    """A TypedJSONField for an attribute that holds pydantic models."""

    def to_representation(self, value: object) -> Any:
        return to_jsonable_python(value)


class TypedJSONSchema(OpenApiSerializerFieldExtension):
    target_class = TypedJSONField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        schema = TypeAdapter(self.target.kind).json_schema(
            ref_template="#/components/schemas/core.{model}"
        )
        for name, part in schema.pop("$defs", {}).items():
            component = ResolvedComponent(
                f"core.{name}", ResolvedComponent.SCHEMA, part, f"core.{name}"
            )
            auto_schema.registry.register_on_missing(component)
        return schema


def form_schema(form: type[forms.Form]) -> dict[str, Any]:
    """The request body of an endpoint that shares its fields with a page's form."""
    fields = {name: field for name, field in form().fields.items() if not field.widget.is_hidden}
    return {
        "type": "object",
        "properties": {
            name: _field_schema(field) | {"description": field.help_text}
            for name, field in fields.items()
        },
        "required": [name for name, field in fields.items() if field.required],
    }


def _field_schema(field: forms.Field) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": getattr(field, "json_type", "string")}
    if isinstance(field, forms.FileField):
        schema["format"] = "binary"
    if isinstance(field, forms.ModelChoiceField):
        schema["type"] = "integer"
    elif isinstance(field, forms.ChoiceField) and field.widget.choices:
        schema["enum"] = [value for value, _ in field.widget.choices if value]
    if getattr(field.widget, "allow_multiple_selected", False):
        return {"type": "array", "items": schema}
    return schema


def file_response_schema(media_type: str) -> dict[Any, Any]:
    """The responses of an endpoint that sends a file."""
    return {(200, media_type): OpenApiTypes.BINARY}
