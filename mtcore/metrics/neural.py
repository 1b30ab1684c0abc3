"""The base class of the metrics that run a neural model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import isfinite
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import regex
from pydantic import Field

from mtcore.core.errors import InputError
from mtcore.core.inline_codes import remove_inline_codes
from mtcore.core.options import Options
from mtcore.core.segments import Segment
from mtcore.metrics.base import CorpusScore, Metric
from mtcore.runtime import hub
from mtcore.runtime.batching import map_in_batches
from mtcore.runtime.distributed import world

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

ModelT = TypeVar("ModelT")
OutputT = TypeVar("OutputT")

_SPECIAL_TOKEN_START = regex.compile(
    r"<(?=(?:/?s|pad|unk|mask|extra_id_\d+)>)|\[(?=(?:CLS|SEP|PAD|UNK|MASK)\])"
)


class ModelOptions(Options):
    model: hub.ModelName


class OptionalReferenceOptions(ModelOptions):
    use_reference: bool = True
    """Give the metric the reference, if the data has one."""


def model_field(default: str) -> Any:
    return Field(default, description="A Hugging Face name or a model folder.")


class MetricInput(NamedTuple):
    """The texts that a model reads to score one translation."""

    source: str
    text: str
    reference: str | None

    @classmethod
    def from_segment(cls, segment: Segment, text: str, with_reference: bool) -> Self:
        reference = segment.reference if with_reference else None
        return cls(
            _model_text(segment.source),
            _model_text(text),
            None if reference is None else _model_text(reference),
        )


class ModelWithTokenizer(NamedTuple):
    network: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase


class NeuralMetric(Metric, Generic[ModelT]):
    """A subclass implements `load`, `predict` and `input_length`."""

    gpu_precision: ClassVar[str] = "tf32"

    def __init__(self, options: Options, pin: hub.ModelPin, always_fp32: bool = False) -> None:
        super().__init__(options)
        self.pin = pin
        self._always_fp32 = always_fp32

    @property
    def precision(self) -> str:
        from mtcore.runtime.hardware import hardware

        return self.gpu_precision if hardware().is_gpu and not self._always_fp32 else "fp32"

    @property
    def cache_key(self) -> list[object]:
        return [*super().cache_key, self.pin.revision, self.precision]

    @abstractmethod
    def load(self) -> ModelT:
        """Load the model, in evaluation mode."""

    @abstractmethod
    def predict(self, batch: list[MetricInput]) -> list[float]:
        """Score one batch. Either all of its inputs have a reference, or none of them has."""

    @abstractmethod
    def input_length(self, metric_input: MetricInput) -> int:
        """The number of tokens in the longest sequence that the model reads for this input."""

    @cached_property
    def model(self) -> ModelT:
        return self.load()

    @property
    def model_label(self) -> str:
        """The model's name and revision, as signatures and messages show them."""
        return self.pin.label

    def uses_reference(self, segment: Segment) -> bool:
        if isinstance(self.options, OptionalReferenceOptions):
            return self.options.use_reference and bool(segment.references)
        return self.needs_reference

    def build_inputs(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[MetricInput]:
        return [
            MetricInput.from_segment(segment, text, self.uses_reference(segment))
            for segment, text in zip(segments, texts, strict=True)
        ]

    def run_in_batches(
        self, predict: Callable[[list[MetricInput]], Sequence[OutputT]], inputs: list[MetricInput]
    ) -> list[OutputT]:
        """Call `predict` on each distinct input once, in batches of similar length."""
        import torch

        from mtcore.runtime.hardware import hardware, tf32

        def predict_shard(shard: Sequence[MetricInput]) -> list[OutputT]:
            return map_in_batches(
                lambda indices: predict([shard[index] for index in indices]),
                list(map(self.input_length, shard)),
                hardware().batch_tokens,
                hardware().batch_overhead,
            )

        with torch.inference_mode(), tf32(self.precision == "tf32"):
            return map_by_reference_use(
                lambda group: world.map_across_ranks(predict_shard, group), inputs
            )

    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        scores = self.run_in_batches(self.predict, self.build_inputs(segments, texts))
        if not all(map(isfinite, scores)):
            raise InputError(f"{self.pin.name} gave a score that is not a number")
        return scores

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        scores = self.score_sentences(segments, texts)
        reference_used = "yes" if self.uses_reference(segments[0]) else "no"
        signature = f"model:{self.model_label}|ref:{reference_used}|{self.precision}"
        return CorpusScore.from_mean(scores, signature)

    def count_truncated(self, segments: Sequence[Segment], texts: Sequence[str]) -> int:
        limit = self.max_tokens or float("inf")
        lengths = map(self.input_length, self.build_inputs(segments, texts))
        return sum(length > limit for length in lengths)


def map_by_reference_use(
    predict: Callable[[list[MetricInput]], Iterable[OutputT]], inputs: Sequence[MetricInput]
) -> list[OutputT]:
    """Call `predict` on the distinct inputs without a reference, and then on those with one.

    They must not share a batch, because COMET chooses its mode from the first input of a batch.
    """
    distinct_inputs = dict.fromkeys(inputs)
    outputs: dict[MetricInput, OutputT] = {}
    for has_reference in (False, True):
        group = [
            metric_input
            for metric_input in distinct_inputs
            if (metric_input.reference is not None) == has_reference
        ]
        if group:
            outputs.update(zip(group, predict(group), strict=True))
    return [outputs[metric_input] for metric_input in inputs]


def _model_text(text: str) -> str:
    """Remove inline codes, and stop text such as `<pad>` from becoming a special token."""
    return _SPECIAL_TOKEN_START.sub("‹", remove_inline_codes(text))
