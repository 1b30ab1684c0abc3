"""The base class of all options that a user can set."""

import json
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    """Immutable. An unknown name is an error, so a misspelt option is never silently ignored."""

    model_config: ClassVar[ConfigDict] = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def essential(*default: Any, **constraints: Any) -> Any:
    """A pydantic `Field` that forms always show. Other fields are among the advanced options."""
    return Field(*default, json_schema_extra={"x-essential": True}, **constraints)


def as_text(value: object) -> str:
    """An option's value, as a user would type it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
