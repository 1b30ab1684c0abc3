"""How a spec refers to a dataset, and what it uses the dataset for."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, ValidationInfo, WithJsonSchema

from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions

_MAX_DATASETS = 32


class DataFiles(ImportOptions):
    """Files on the command line that need import options."""

    files: list[str]


def _validate_dataset_ref(value: object, info: ValidationInfo) -> object:
    is_id = type(value) is int
    if (info.context or {}).get("ids_only") and not is_id:
        raise ValueError("give the id of a dataset, as a number")
    if not is_id and (not value or not isinstance(value, str | list | dict | DataFiles)):
        raise ValueError("give a file's path, or a list of a source and a target path")
    return value


def _validate_dataset_refs(value: object) -> list[object]:
    refs = value if isinstance(value, list) else [value]
    if len(refs) > _MAX_DATASETS or any(refs.count(ref) > 1 for ref in refs):
        raise ValueError(f"give at most {_MAX_DATASETS} datasets, and each of them once")
    return refs


# On the server this is a dataset's id. On the command line it is a path, or aligned paths.
DatasetRef = Annotated[
    int | str | list[str] | DataFiles,
    BeforeValidator(_validate_dataset_ref),
    WithJsonSchema({"type": "integer", "x-choice": "dataset"}),
]
DatasetRefList = Annotated[list[DatasetRef], BeforeValidator(_validate_dataset_refs)]


class DatasetUse(NamedTuple):
    """One dataset of a spec, and its purpose."""

    field: str  # The option that names the dataset, such as "test.0".
    role: Literal["train", "dev", "test", "system"]
    data: DatasetRef
    direction: Direction
    references_needed_by: str | None = (
        None  # If references are required, the name of what needs them.
    )
