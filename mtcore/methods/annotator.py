"""The options of an annotator run. `pipelines/annotator.py` trains it."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import Field

from mtcore.config.base import LineageOptions, Spec
from mtcore.config.training import OptimizerOptions
from mtcore.core.errors import InputError, SpecError
from mtcore.core.options import essential
from mtcore.core.validation import explain_pattern
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetRef, DatasetUse, WeightedDatasetList, training_uses
from mtcore.metrics.comet_base import ENCODERS
from mtcore.runtime import hub

_AnnotatorName = Annotated[
    str,
    Field(max_length=40, pattern=r"^[\w .-]*$"),
    explain_pattern("a name can have only letters, digits, spaces, dots, hyphens and underscores"),
]


class AnnotatorSpec(LineageOptions, OptimizerOptions, Spec):
    """Train your own model for marking errors. It can be used wherever xCOMET can."""

    title = "Annotator"

    method: Literal["annotator"] = "annotator"
    model: hub.ModelName = essential()
    """A multilingual encoder, or an earlier annotator to train further."""
    train: DatasetRef = essential()
    """MQM annotations, post-edits, or any parallel data, to which synthetic errors are added."""
    more_train: WeightedDatasetList = []
    """More datasets of any of those kinds. Each may have a weight: the number of times that an
    epoch reads each of its rows."""
    dev: DatasetRef | None = None
    """The data that chooses the checkpoint and the thresholds. Default: a tenth of the training
    sources."""
    annotator_name: _AnnotatorName = essential("")
    """The name shown with its scores and marks. Default: its languages and its data's hash."""
    planted: float = Field(0.5, ge=0, lt=1)
    """The share of each batch that has synthetic errors. They provide the examples of critical
    errors."""
    use_reference: bool = True
    """Also train the annotator to use a reference, if the rated data has one."""
    epochs: float = Field(2, gt=0, le=1000)
    batch_size: int = Field(24, ge=1, le=4096)
    max_rows: int | None = Field(10_000, ge=1)
    """Train on a random sample of at most this many rows of each dataset."""

    def data_uses(self) -> Iterator[DatasetUse]:
        yield from training_uses(self.train, self.more_train, self.direction)
        if self.dev is not None:
            yield DatasetUse("dev", "dev", self.dev, self.direction)
        yield from super().data_uses()

    def check_data(self, corpora: Mapping[str, Corpus], labels: Mapping[str, str]) -> None:
        for field, corpus in corpora.items():
            if not (corpus.is_rated or corpus.has_references):
                message = f"{labels[field]} has sources only, so there is nothing to mark"
                raise SpecError({field: message})

    def model_uses(self) -> dict[str, str]:
        return {"model": self.model}

    def check_model(self, field: str, pin: hub.ModelPin) -> None:
        model_type = hub.read_config(pin).get("model_type")
        if not isinstance(model_type, str) or model_type not in ENCODERS:
            raise InputError(
                f"{pin.name} is a {model_type} model, and xCOMET's format supports only encoders "
                f"of the types {', '.join(ENCODERS)}"
            )
