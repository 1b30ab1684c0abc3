from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import Field

from mtcore import comet_install, hub
from mtcore.data.corpus import Corpus
from mtcore.data.uses import Data, DataList, DataUse
from mtcore.errors import InputError, SpecError
from mtcore.events import Finished
from mtcore.imports import large_imports
from mtcore.options import essential
from mtcore.spec import Optimization, Spec

# The model types that COMET's checkpoint format can hold, and its names for them.
ENCODERS = {
    "bert": "BERT",
    "xlm-roberta": "XLM-RoBERTa",
    "xlm-roberta-xl": "XLM-RoBERTa-XL",
    "rembert": "RemBERT",
}


class AnnotatorSpec(Optimization, Spec):
    """Train a model of your own that marks errors, to use wherever xCOMET can be used."""

    title = "Annotator"

    method: Literal["annotator"] = "annotator"
    model: hub.ModelName = essential()
    """A multilingual encoder, or an earlier annotator to go on from."""
    train: Data = essential()
    """MQM annotations, post-edits, or any parallel data to plant errors in."""
    more_train: DataList = []
    """Further datasets of any of those kinds."""
    dev: Data | None = None
    """Chooses the checkpoint and the thresholds. By default, a tenth of the training sources."""
    annotator_name: str = essential("", max_length=40, pattern=r"^[\w .-]*$")
    """What its scores and marks go by. By default, its languages and its data's hash."""
    planted: float = Field(0.5, ge=0, lt=1)
    """The share of each batch that has planted errors, which supply the critical class."""
    use_reference: bool = True
    """Also learn to read a reference, where the rated data has one."""
    epochs: float = Field(2, gt=0, le=1000)
    batch_size: int = Field(24, ge=1, le=4096)
    max_rows: int | None = Field(10_000, ge=1)
    """Learn from a random sample of at most this many rows of each dataset."""

    def execute(self, run: Any) -> Finished:
        comet_install.require()
        with run.reporter.stage("Start"), large_imports():
            from mtcore.annotator.pipeline import execute  # torch takes seconds to load

        return execute(run, self)

    def data_uses(self) -> Iterator[DataUse]:
        yield DataUse("train", "train", self.train, self.direction)
        for index, data in enumerate(self.more_train):
            yield DataUse(f"more_train.{index}", "train", data, self.direction)
        if self.dev is not None:
            yield DataUse("dev", "dev", self.dev, self.direction)
        yield from super().data_uses()

    def check_data(self, corpora: Mapping[str, Corpus]) -> None:
        for field, corpus in corpora.items():
            if not (corpus.is_rated or corpus.has_references):
                raise SpecError({field: "this data has sources only, so there is nothing to mark"})

    def model_uses(self) -> dict[str, str]:
        return {"model": self.model}

    def check_model(self, field: str, pin: hub.ModelPin) -> None:
        kind = hub.config_of(pin).get("model_type")
        if not isinstance(kind, str) or kind not in ENCODERS:
            raise InputError(
                f"{pin.name} is a {kind} model, and xCOMET's format holds only encoders of the "
                f"types {', '.join(ENCODERS)}"
            )
