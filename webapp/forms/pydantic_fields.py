"""Form fields for a pydantic model. They only collect values; the model validates them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from django import forms
from pydantic import BaseModel

from mtcore.core.options import as_text
from mtcore.core.user_input import load_json
from webapp.forms.ordered_choices import (
    NamedDatasetsField,
    OrderedChoicesField,
    WeightedDatasetsField,
)
from webapp.presenters.labels import option_label

Choices = list[tuple[Any, str]]

_NULL_TEXT = "none"  # a blank field means the default, so null needs a spelling of its own
_NULL_TEXTS = (_NULL_TEXT, "null")


@dataclass(frozen=True)
class Option:
    name: str  # a dotted path, such as `reward.metric`
    schema: dict[str, Any]  # JSON Schema, with references resolved and the null variant removed
    required: bool

    @property
    def default(self) -> Any:
        return self.schema.get("default")

    @property
    def takes_null(self) -> bool:
        """Whether null is a valid value that differs from the default."""
        return "x-nullable" in self.schema and self.default is not None

    @property
    def group(self) -> str:
        return self.name.partition(".")[0] if "." in self.name else ""


@cache
def list_options(model: type[BaseModel]) -> list[Option]:
    root = model.model_json_schema()

    def resolve(schema: dict[str, Any]) -> dict[str, Any]:
        keywords = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf")}
        if "$ref" in schema:
            return root["$defs"][schema["$ref"].rpartition("/")[2]] | keywords
        variants = [variant for variant in schema.get("anyOf", ()) if variant.get("type") != "null"]
        if len(variants) < len(schema.get("anyOf", ())):
            keywords["x-nullable"] = True
        if len(variants) > 1:  # either a name, or a structure that the user types as JSON
            return keywords | {"x-json": True, "examples": variants[0].get("enum", [])}
        return resolve(variants[0]) | keywords if variants else keywords

    def walk(schema: dict[str, Any], prefix: str) -> Iterator[Option]:
        for name, unresolved in schema["properties"].items():
            subschema = resolve(unresolved)
            if "properties" in subschema:
                yield from walk(subschema, f"{prefix}{name}.")
            elif "const" not in subschema:
                yield Option(prefix + name, subschema, name in schema.get("required", ()))

    return list(walk(root, ""))


def make_field(option: Option, choices: Mapping[str, Callable[[], Choices]] = {}) -> forms.Field:
    """A blank field means the option's default, which the field shows as a placeholder."""
    schema = option.schema
    item_schema = schema.get("items", {})
    field_options: dict[str, Any] = {
        "label": option_label(option.name.partition(".")[2] or option.name),
        "help_text": schema.get("description", ""),
        "required": False,
    }
    default_text = "" if option.default in (None, [], ()) else as_text(option.default)
    if schema.get("x-choice") == "weighted_datasets":
        return WeightedDatasetsField(choices=choices["dataset"](), coerce=int, **field_options)
    if schema.get("x-choice") == "systems":
        return NamedDatasetsField(choices=choices["systems"](), coerce=int, **field_options)
    null_choice = [(_NULL_TEXT, "None")] if option.takes_null else []
    for choice_schema, is_list in ((schema, False), (item_schema, True)):
        if "x-choice" in choice_schema or "enum" in choice_schema:
            field_choices = (
                choices[choice_schema["x-choice"]]()
                if "x-choice" in choice_schema
                else [(value, value) for value in choice_schema["enum"]]
            )
            coerce = int if choice_schema.get("type") == "integer" else str
            if is_list:
                return OrderedChoicesField(
                    choices=field_choices,
                    coerce=coerce,
                    initial=option.default,
                    **field_options,
                )
            blank_choice = (
                [] if default_text else [("", "Choose…" if option.required else "Default")]
            )
            return forms.TypedChoiceField(
                choices=blank_choice + field_choices + null_choice,
                coerce=coerce,
                initial=option.default,
                **field_options,
            )
    if schema.get("type") == "boolean":
        answers = [("true", "Yes"), ("false", "No")]
        blank_choice = [] if default_text else [("", "Default")]
        return _YesNoField(
            choices=blank_choice + answers + null_choice, initial=default_text, **field_options
        )
    if schema.get("type") == "array":
        return _JsonField(
            widget=forms.Textarea({"rows": 2, "placeholder": "A JSON list"}), **field_options
        )
    if schema.get("maxLength", 0) > 1000:
        return _MultilineField(widget=forms.Textarea({"rows": 3}), strip=False, **field_options)
    if option.takes_null:
        field_options["help_text"] += f" Type `{_NULL_TEXT}` for no limit."
    field_class = _JsonField if "x-json" in schema else _TextField
    field = field_class(
        widget=forms.TextInput({"placeholder": default_text, "autocomplete": "off"}),
        strip=schema.get("type") != "string" or "pattern" not in schema,
        **field_options,
    )
    field.json_type = schema.get("type", "string")
    add_suggestions(field, option.name, [(value, "") for value in schema.get("examples", ())])
    return field


def add_suggestions(field: forms.Field, name: str, suggestions: Choices) -> None:
    """Suggest values, each with a description. The field still accepts other values."""
    if suggestions:
        field.widget.attrs["list"] = f"suggestions-{name}"
        field.suggestions = suggestions  # type: ignore[attr-defined]


def nest_values(options: list[Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a form's values into the model's nested input, without those that are defaults."""
    result: dict[str, Any] = {}
    for option in options:
        value = values.get(option.name)
        *groups, name = option.name.split(".")
        is_null = option.takes_null and isinstance(value, str) and value.lower() in _NULL_TEXTS
        if is_null:
            value = _NULL_TEXT
        if option.schema.get("type") in ("integer", "number", "boolean") and isinstance(value, str):
            value = parse_literal(value)
        if option.required or is_null or value not in (None, "", [], option.default):
            parent = result
            for group in groups:
                parent = parent.setdefault(group, {})
            if value not in (None, ""):
                parent[name] = None if is_null else value
    return result


def flatten_values(options: list[Option], nested: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `nest_values`: the values that the model's input gives, by field name."""
    result: dict[str, Any] = {}
    for option in options:
        *groups, name = option.name.split(".")
        parent = nested
        for group in groups:
            parent = parent.get(group, {})
        if name in parent:
            is_null = parent[name] is None and option.takes_null
            result[option.name] = _NULL_TEXT if is_null else parent[name]
    return result


def widget_value(option: Option, value: Any) -> Any:
    """How the option's field shows a value."""
    if option.schema.get("x-choice") == "systems":
        return [{"data": data, "name": name} for name, data in value.items()]
    schemas = (option.schema, option.schema.get("items", {}))
    is_choice = any("enum" in schema or "x-choice" in schema for schema in schemas)
    return value if is_choice else as_text(value)


def is_unchanged(field: forms.Field, shown: Any, sent: Any) -> bool:
    """Whether a browser sends `sent` for a field that shows `shown`, if nobody edits it."""
    line_break = "\n" if isinstance(field.widget, forms.Textarea) else ""

    def normalize(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(normalize, value)) or ""
        if isinstance(value, dict):  # its text box loses the white space around a name
            choice, text = map(normalize, field.widget.split(value))
            return (choice, text.strip()) if text.strip() else choice
        return "" if value is None else re.sub(r"\r\n?|\n", line_break, str(value))

    return bool(normalize(shown) == normalize(sent))


def parse_literal(text: str) -> Any:
    try:
        return load_json(text)
    except ValueError:
        return text  # the model accepts text such as `.5`, and reports any invalid text


class _YesNoField(forms.ChoiceField):
    def to_python(self, value: object) -> Any:
        return super().to_python(as_text(value) if isinstance(value, bool) else value)  # from JSON


class _TextField(forms.CharField):
    json_type = "string"


class _MultilineField(_TextField):
    def to_python(self, value: object) -> str:
        return str(super().to_python(value)).replace("\r\n", "\n")  # browsers send CRLF


class _JsonField(_TextField):
    def to_python(self, value: object) -> Any:
        text = super().to_python(value)
        if not text or not text.startswith(("[", "{")):
            return text
        try:
            return load_json(text)
        except ValueError as error:
            raise forms.ValidationError(f"This is not valid JSON: {error}") from error
