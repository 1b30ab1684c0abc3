"""How a spec refers to a dataset, and what it uses the dataset for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Annotated, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    WithJsonSchema,
)

from mtcore.core.languages import Direction
from mtcore.core.options import Options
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


def _ref_kind(value: object) -> str:
    return {int: "[id]", str: "[path]", list: "[paths]"}.get(type(value), "[files]")


# On the server this is a dataset's id. On the command line it is a path, or aligned paths. Without
# the discriminator, a mistake would get one error for each of the four types. The tags have
# brackets, because an error's path leaves out such names.
DatasetRef = Annotated[
    Annotated[int, Tag("[id]")]
    | Annotated[str, Tag("[path]")]
    | Annotated[list[str], Tag("[paths]")]
    | Annotated[DataFiles, Tag("[files]")],
    Discriminator(_ref_kind),
    BeforeValidator(_validate_dataset_ref),
    WithJsonSchema({"type": "integer", "x-choice": "dataset"}),
]
DatasetRefList = Annotated[list[DatasetRef], BeforeValidator(_validate_dataset_refs)]


def ref_name(data: DatasetRef) -> str:
    """The name of the first file, without its folder. Only the server knows the name for an id."""
    if isinstance(data, int):
        return f"dataset {data}"
    paths = data.files if isinstance(data, DataFiles) else [data] if isinstance(data, str) else data
    name = "".join(paths[:1])
    return name if name.startswith("sacrebleu:") else PurePath(name).name


class WeightedDataset(Options):
    """A training dataset with a weight."""

    data: DatasetRef
    weight: float = Field(1, ge=0.001, le=100)
    """How many times an epoch reads each row. At 0.5, a random half of the rows is used."""


def _dataset_kind(value: object) -> str:
    has_keys = isinstance(value, dict) and not value.keys().isdisjoint(WeightedDataset.model_fields)
    return "[weighted]" if has_keys or isinstance(value, WeightedDataset) else "[plain]"


def _drop_default_weights(items: list[object]) -> list[object]:
    """A spec then has one spelling, and keeps it in the run form."""
    _validate_dataset_refs([getattr(item, "data", item) for item in items])
    return [
        item.data if isinstance(item, WeightedDataset) and item.weight == 1 else item
        for item in items
    ]


_MaybeWeighted = Annotated[
    Annotated[DatasetRef, Tag("[plain]")] | Annotated[WeightedDataset, Tag("[weighted]")],
    Discriminator(_dataset_kind),
]
WeightedDatasetList = Annotated[
    list[_MaybeWeighted],
    BeforeValidator(_validate_dataset_refs),
    AfterValidator(_drop_default_weights),
    Field(json_schema_extra={"x-choice": "weighted_datasets"}),
]


class DatasetUse(NamedTuple):
    """One dataset of a spec, and its purpose."""

    field: str  # The option that names the dataset, such as "test.0".
    role: Literal["train", "dev", "test", "system"]
    data: DatasetRef
    direction: Direction
    references_needed_by: str | None = (
        None  # If references are required, the name of what needs them.
    )
    weight: float = 1  # Of training data.


def dataset_labels(uses: Sequence[DatasetUse], names: Mapping[str, str]) -> dict[str, str]:
    """What messages call each dataset. The keys of `names` and of the result are fields.

    Datasets with the same name are told apart by their languages, or else by a number.
    """
    namesakes: dict[str, list[tuple[DatasetRef, Direction]]] = defaultdict(list)
    for use in uses:
        if (use.data, use.direction) not in namesakes[names[use.field]]:
            namesakes[names[use.field]].append((use.data, use.direction))
    labels = {}
    for use in uses:
        others = namesakes[names[use.field]]
        if len(others) == 1:
            suffix = ""
        elif len({direction for _, direction in others}) == len(others):
            suffix = f" ({' → '.join(use.direction)})"
        else:
            suffix = f" ({others.index((use.data, use.direction)) + 1})"
        labels[use.field] = f"“{names[use.field]}”{suffix}"
    return labels


def training_uses(
    train: DatasetRef,
    more_train: Sequence[DatasetRef | WeightedDataset],
    direction: Direction,
    references_needed_by: str | None = None,
) -> Iterator[DatasetUse]:
    """The uses of a spec's `train` and `more_train`."""
    yield DatasetUse("train", "train", train, direction, references_needed_by)
    for index, item in enumerate(more_train):
        data, weight = (item.data, item.weight) if isinstance(item, WeightedDataset) else (item, 1)
        field = f"more_train.{index}"
        yield DatasetUse(field, "train", data, direction, references_needed_by, weight)
