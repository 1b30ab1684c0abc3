"""What the metrics that are models share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from math import isfinite
from typing import Any, ClassVar, NamedTuple

import regex
from pydantic import Field

from mtcore.core.errors import InputError
from mtcore.core.options import Options
from mtcore.core.segments import Segment
from mtcore.metrics.base import CorpusScore, Metric
from mtcore.runtime import hub
from mtcore.runtime.batching import map_by_length
from mtcore.runtime.distributed import world

_SPECIAL_TOKEN = regex.compile(
    r"<(?=(?:/?s|pad|unk|mask|extra_id_\d+)>)|\[(?=(?:CLS|SEP|PAD|UNK|MASK)\])"
)


class ModelOptions(Options):
    model: hub.ModelName


class ReferenceOptional(ModelOptions):
    use_reference: bool = True
    """Show it the reference, where the data has one."""


def model_field(default: str) -> Any:
    return Field(default, description="A Hugging Face name or a model folder.")


class Row(NamedTuple):
    source: str
    text: str
    reference: str | None


class NeuralMetric(Metric):
    gpu_precision: ClassVar[str] = "tf32"

    def __init__(self, options: Any, pin: hub.ModelPin, always_fp32: bool = False) -> None:
        super().__init__(options)
        self.pin = pin
        self._always_fp32 = always_fp32

    @property
    def precision(self) -> str:
        from mtcore.runtime.hardware import hardware

        return self.gpu_precision if hardware().is_gpu and not self._always_fp32 else "fp32"

    @property
    def cache_key(self) -> Any:
        return [*super().cache_key, self.pin.revision, self.precision]

    @abstractmethod
    def load(self) -> Any:
        """The model, in evaluation mode."""

    @abstractmethod
    def predict(self, rows: list[Row]) -> list[float]:
        """Score one batch, whose rows either all have a reference or all have none."""

    @abstractmethod
    def length(self, row: Row) -> int:
        """The tokens in the longest input that this row makes."""

    @cached_property
    def model(self) -> Any:
        return self.load()

    @property
    def label(self) -> str:
        """The model in a signature."""
        return self.pin.label

    def uses_reference(self, segment: Segment) -> bool:
        if isinstance(self.options, ReferenceOptional):
            return self.options.use_reference and bool(segment.references)
        return self.needs_reference

    def rows(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[Row]:
        return [
            Row(
                as_plain_text(segment.source),
                as_plain_text(text),
                as_plain_text(segment.references[0]) if self.uses_reference(segment) else None,
            )
            for segment, text in zip(segments, texts, strict=True)
        ]

    def batched(self, predict: Any, rows: list[Row]) -> list[Any]:
        """Call `predict` on each distinct row once, in batches of similar length."""
        import torch

        from mtcore.runtime.hardware import hardware, tf32

        def work(own: Sequence[Row]) -> list[Any]:
            return map_by_length(
                lambda batch: predict([own[index] for index in batch]),
                list(map(self.length, own)),
                hardware().batch_tokens,
                hardware().batch_overhead,
            )

        with torch.inference_mode(), tf32(self.precision == "tf32"):
            return by_mode(lambda alike: world.map_across_ranks(work, alike), rows)

    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        scores = self.batched(self.predict, self.rows(segments, texts))
        if not all(map(isfinite, scores)):
            raise InputError(f"{self.pin.name} gave a score that is not a number")
        return scores

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        scores = self.score_sentences(segments, texts)
        reference = "yes" if self.uses_reference(segments[0]) else "no"
        return CorpusScore.mean(scores, f"model:{self.label}|ref:{reference}|{self.precision}")

    def count_truncated(self, segments: Sequence[Segment], texts: Sequence[str]) -> int:
        limit = self.max_tokens or float("inf")
        return sum(self.length(row) > limit for row in self.rows(segments, texts))


def by_mode(work: Callable[[list[Row]], list[Any]], rows: Sequence[Row]) -> list[Any]:
    """Rows with a reference and without never mix: COMET goes by the first of a batch."""
    answers: dict[Row, Any] = {}
    for referenced in (False, True):
        if alike := [r for r in dict.fromkeys(rows) if (r.reference is not None) == referenced]:
            answers.update(zip(alike, work(alike), strict=True))
    return [answers[row] for row in rows]


def as_plain_text(text: str) -> str:
    """Keep a literal `<pad>` from becoming the token. The length stays, so offsets hold."""
    return _SPECIAL_TOKEN.sub("‹", text)
