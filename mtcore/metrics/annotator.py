"""Metrics that use a model trained by the `annotator` method. They run the same code as xCOMET."""

from functools import cached_property

from pydantic import BaseModel

from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.metrics.comet_base import ANNOTATOR_FILE
from mtcore.metrics.neural import OptionalReferenceOptions
from mtcore.metrics.xcomet import XComet, XCometMqm
from mtcore.runtime import hub


class AnnotatorMetadata(BaseModel):
    """The contents of an annotator's ANNOTATOR_FILE."""

    name: str
    source_lang: str
    target_lang: str
    reads_references: bool
    encoder: str
    licence: str | None = None  # the encoder's licence
    bias: list[float]  # the amount that threshold tuning added to each label's logit


def read_metadata(pin: hub.ModelPin) -> AnnotatorMetadata:
    if ANNOTATOR_FILE not in pin.files:
        raise InputError(f"{pin.name} is not an annotator; the method `annotator` trains one")
    try:
        return AnnotatorMetadata.model_validate(hub.read_config(pin, ANNOTATOR_FILE))
    except ValueError as error:
        raise InputError(f"the {ANNOTATOR_FILE} of {pin.name} is damaged") from error


class AnnotatorOptions(OptionalReferenceOptions):
    model: hub.ModelName | None = None  # type: ignore[assignment]
    """The folder of a trained annotator. On the server, use `run:ID`."""


class Annotator(XComet):
    name = "annotator"
    title = "Annotator"
    licence = "as its encoder and data"
    options_name = "annotator"
    options_class = AnnotatorOptions

    @classmethod
    def check_model(cls, pin: hub.ModelPin) -> None:
        read_metadata(pin)

    @cached_property
    def metadata(self) -> AnnotatorMetadata:
        return read_metadata(self.pin)

    @property
    def model_name(self) -> str:
        return self.metadata.name

    @property
    def model_label(self) -> str:
        return f"{self.metadata.name}@{self.pin.revision[:10]}"

    def uses_reference(self, segment: Segment) -> bool:
        return self.metadata.reads_references and super().uses_reference(segment)


class AnnotatorMqm(Annotator, XCometMqm):
    name = "annotator_mqm"
    title = "Annotator-MQM"
