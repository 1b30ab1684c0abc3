"""Form fields for a pydantic model. They only collect; the model does all the checking."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from django import forms
from pydantic import BaseModel

from webapp.presenters.labels import as_text, option_label

Choices = list[tuple[Any, str]]


@dataclass(frozen=True)
class Option:
    name: str  # with dots: `reward.metric`
    schema: dict[str, Any]  # JSON Schema, with references followed and null taken out
    required: bool

    @property
    def default(self) -> Any:
        return self.schema.get("default")

    @property
    def group(self) -> str:
        return self.name.partition(".")[0] if "." in self.name else ""


@cache
def list_options(model: type[BaseModel]) -> list[Option]:
    root = model.model_json_schema()

    def plain(schema: dict[str, Any]) -> dict[str, Any]:
        own = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf")}
        if "$ref" in schema:
            return root["$defs"][schema["$ref"].rpartition("/")[2]] | own
        kinds = [kind for kind in schema.get("anyOf", ()) if kind.get("type") != "null"]
        if len(kinds) > 1:  # a name, or something richer that is typed as JSON
            return own | {"x-json": True, "examples": kinds[0].get("enum", [])}
        return plain(kinds[0]) | own if kinds else own

    def walk(schema: dict[str, Any], prefix: str) -> Iterator[Option]:
        for name, part in schema["properties"].items():
            part = plain(part)
            if "properties" in part:
                yield from walk(part, f"{prefix}{name}.")
            elif "const" not in part:
                yield Option(prefix + name, part, name in schema.get("required", ()))

    return list(walk(root, ""))


def make_field(option: Option, choices: Mapping[str, Callable[[], Choices]] = {}) -> forms.Field:
    """Left blank, any field means its default, which it shows as a placeholder."""
    schema, item = option.schema, option.schema.get("items", {})
    common: dict[str, Any] = {
        "label": option_label(option.name.partition(".")[2] or option.name),
        "help_text": schema.get("description", ""),
        "required": False,
    }
    shown = "" if option.default in (None, [], ()) else as_text(option.default)
    for source, many in ((schema, False), (item, True)):
        if "x-choice" in source or "enum" in source:
            found = (
                choices[source["x-choice"]]()
                if "x-choice" in source
                else [(v, v) for v in source["enum"]]
            )
            coerce = int if source.get("type") in ("integer", "object") else str
            if many or source.get("type") == "object":
                return forms.TypedMultipleChoiceField(
                    choices=found,
                    coerce=coerce,
                    widget=forms.CheckboxSelectMultiple,
                    initial=option.default,
                    **common,
                )
            blank = [] if shown else [("", "Choose…" if option.required else "Default")]
            return forms.TypedChoiceField(
                choices=blank + found, coerce=coerce, initial=option.default, **common
            )
    if schema.get("type") == "boolean":
        answers = [("true", "Yes"), ("false", "No")]
        blank = [] if shown else [("", "Default")]
        return forms.ChoiceField(choices=blank + answers, initial=shown, **common)
    if schema.get("type") == "array":
        return _Json(widget=forms.Textarea({"rows": 2, "placeholder": "A JSON list"}), **common)
    if schema.get("maxLength", 0) > 1000:
        return _Lines(widget=forms.Textarea({"rows": 3}), strip=False, **common)
    kind = _Json if "x-json" in schema else _Text
    field = kind(
        widget=forms.TextInput({"placeholder": shown, "autocomplete": "off"}),
        strip=schema.get("type") != "string" or "pattern" not in schema,
        **common,
    )
    field.json_type = schema.get("type", "string")
    add_suggestions(field, option.name, [(value, "") for value in schema.get("examples", ())])
    return field


def add_suggestions(field: forms.Field, name: str, suggestions: Choices) -> None:
    """Offer values, each with a remark, while still taking any other."""
    if suggestions:
        field.widget.attrs["list"] = f"suggestions-{name}"
        field.suggestions = suggestions  # type: ignore[attr-defined]


def nest_values(options: list[Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """What the form's values change, as the model takes it."""
    result: dict[str, Any] = {}
    for option in options:
        value = values.get(option.name)
        *groups, name = option.name.split(".")
        if option.schema.get("type") in ("integer", "number", "boolean") and isinstance(value, str):
            value = parse_literal(value)
        if option.required or value not in (None, "", [], option.default):
            place = result
            for group in groups:
                place = place.setdefault(group, {})
            if value not in (None, ""):
                place[name] = value
    return result


def flatten_values(options: list[Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `nested`: initial values for the form."""
    result: dict[str, Any] = {}
    for option in options:
        value: Any = given
        for name in option.name.split("."):
            value = value.get(name) if isinstance(value, Mapping) else None
        if value is not None and value != option.default:
            item = option.schema.get("items", {})
            if isinstance(value, dict) and "x-choice" in option.schema:
                result[option.name] = list(value.values())
            else:
                result[option.name] = (
                    value if "enum" in item or "x-choice" in item else as_text(value)
                )
    return result


def parse_literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text  # the model accepts `.5`, and says what is wrong with the rest


class _Text(forms.CharField):
    json_type = "string"


class _Lines(_Text):
    def to_python(self, value: object) -> str:
        return str(super().to_python(value)).replace("\r\n", "\n")  # as browsers send a line break


class _Json(_Text):
    def to_python(self, value: object) -> Any:
        text = super().to_python(value)
        if not text or not text.startswith(("[", "{")):
            return text
        try:
            return json.loads(text)
        except ValueError as error:
            raise forms.ValidationError(f"This is not valid JSON: {error}") from error
