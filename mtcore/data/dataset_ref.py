"""How a spec names its data, and what it wants each dataset for."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, ValidationInfo, WithJsonSchema

from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions


class DataFiles(ImportOptions):
    """Files on the command line that need import options."""

    files: list[str]


def _as_data(value: Any, info: ValidationInfo) -> Any:
    is_id = type(value) is int
    if (info.context or {}).get("ids_only") and not is_id:
        raise ValueError("give the id of a dataset, as a number")
    if not is_id and (not value or not isinstance(value, str | list | dict | DataFiles)):
        raise ValueError("give a file's path, or a list of a source and a target path")
    return value


def _as_list(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    if len(values) > 32 or any(values.count(each) > 1 for each in values):
        raise ValueError("give at most 32 datasets, and each of them once")
    return values


# A dataset id on the server; on the command line, a path or a list of aligned paths.
Data = Annotated[
    int | str | list[str] | DataFiles,
    BeforeValidator(_as_data),
    WithJsonSchema({"type": "integer", "x-choice": "dataset"}),
]
DataList = Annotated[list[Data], BeforeValidator(_as_list)]


class DataUse(NamedTuple):
    field: str
    role: Literal["train", "dev", "test", "system"]
    data: Data
    direction: Direction
    references_for: str | None = None  # what needs it to have references
