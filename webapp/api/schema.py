"""Derives OpenAPI schemas from pydantic models and Django forms."""

from functools import reduce
from operator import or_
from typing import Any

from django import forms
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import Direction
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from rest_framework import serializers

from mtcore.methods import METHODS

AnySpec = reduce(or_, METHODS.values())


class TypedJSONField(serializers.JSONField):
    """A JSON field whose OpenAPI schema is derived from a type annotation."""

    def __init__(self, annotation: Any, **options: Any) -> None:
        super().__init__(**options)
        self.annotation = annotation


class PydanticJSONField(TypedJSONField):
    """A TypedJSONField for an attribute that holds pydantic models."""

    def to_representation(self, value: object) -> Any:
        return to_jsonable_python(value)


class TypedJSONSchema(OpenApiSerializerFieldExtension):
    target_class = TypedJSONField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Direction) -> dict[str, Any]:
        schema = TypeAdapter(self.target.annotation).json_schema(
            ref_template="#/components/schemas/core.{model}"
        )
        for name, definition in schema.pop("$defs", {}).items():
            component = ResolvedComponent(
                f"core.{name}", ResolvedComponent.SCHEMA, definition, f"core.{name}"
            )
            auto_schema.registry.register_on_missing(component)
        return schema


def form_schema(form_class: type[forms.Form]) -> dict[str, Any]:
    """The request body of an endpoint that shares its fields with a page's form."""
    fields = {
        name: field for name, field in form_class().fields.items() if not field.widget.is_hidden
    }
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


def file_response_schema(media_type: str) -> dict[tuple[int, str], Any]:
    """The responses of an endpoint that sends a file."""
    return {(200, media_type): OpenApiTypes.BINARY}
