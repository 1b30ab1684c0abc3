"""Words pydantic's validation errors as plain messages."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from mtcore.core.errors import InputError, describe_path

_LIST = "the value must be a list"
_OBJECT = "the value must be a JSON object"

# By the error's type, or by the first word of its type.
_MESSAGES = {
    "missing": "a value is required",
    "extra_forbidden": "there is no such option",
    "literal_error": "the value must be {expected}",
    "greater_than": "the value must be greater than {gt}",
    "greater_than_equal": "the value must be at least {ge}",
    "less_than": "the value must be less than {lt}",
    "less_than_equal": "the value must be at most {le}",
    "finite_number": "the value must be a finite number",
    "too_short": "give at least {min_length}",
    "too_long": "give at most {max_length}",
    "string_too_short": "the text must have at least {min_length}",
    "string_too_long": "the text must have at most {max_length}",
    "string_unicode": "the text is not valid Unicode",
    "string_type": "the value must be text",
    "json_invalid": "this is not valid JSON",
    "int": "the value must be a whole number",
    "float": "the value must be a number",
    "bool": "the value must be true or false",
    "list": _LIST,
    "tuple": _LIST,
    "dict": _OBJECT,
    "model": _OBJECT,
    "dataclass": _OBJECT,
}


def pydantic_error_message(error_details: Mapping[str, Any]) -> str:
    """The message for one item of `ValidationError.errors()`."""
    error_type, context = error_details["type"], error_details.get("ctx", {})
    if error_type == "value_error":  # from one of our own validators
        return str(context["error"])
    if error_type == "literal_error" and isinstance(given := error_details["input"], str):
        return f"“{given[:50]}” is not allowed; choose {_without_quotes(context['expected'])}"
    template = _MESSAGES.get(error_type) or _MESSAGES.get(error_type.partition("_")[0])
    if template is None:
        return "this value is not allowed"
    unit = "character" if error_type.startswith("string") else "item"
    return template.format_map(
        {name: _format_limit(name, value, unit) for name, value in context.items()}
    )


def explain_pattern(message: str) -> WrapValidator:
    """Gives `message` for a text that does not match its field's pattern."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError as error:
            if error.errors()[0]["type"] == "string_pattern_mismatch":
                raise ValueError(message) from error
            raise

    return WrapValidator(validate)


def describe_first_error(error: ValidationError) -> str:
    problem = error.errors()[0]
    path = describe_path(".".join(map(str, problem["loc"])))
    return ": ".join(filter(None, [path, pydantic_error_message(problem)]))


@contextmanager
def errors_for_file(file: Path) -> Iterator[None]:
    """Turn an error in a model's JSON file into an InputError that names the file."""
    try:
        yield
    except ValueError as error:
        cause = (
            describe_first_error(error)
            if isinstance(error, ValidationError)
            else _MESSAGES["json_invalid"]
        )
        raise InputError(f"the model's {file.name} is damaged: {cause}") from error


def _format_limit(name: str, value: object, unit: str) -> str:
    if name.endswith("_length") and isinstance(value, int):
        return f"{value:,} {unit}{'' if value == 1 else 's'}"
    if isinstance(value, int | float):
        return f"{value:,}".removesuffix(".0")
    return _without_quotes(str(value))


def _without_quotes(choices: str) -> str:
    return choices.replace("'", "")
