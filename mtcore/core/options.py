"""The base of everything a user can set."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    """Frozen, and strict about names, so that a typing slip never trains with a default."""

    model_config: ClassVar[ConfigDict] = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def essential(*default: Any, **limits: Any) -> Any:
    """A field that forms show above the folded advanced options."""
    return Field(*default, json_schema_extra={"x-essential": True}, **limits)
