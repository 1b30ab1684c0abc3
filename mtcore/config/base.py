"""The options that all methods share.

The run form, the API schema and the command line are derived from these classes. The docstring of
a field is its help text.
"""

from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from mtcore.config.decoding import DecodeOptions
from mtcore.config.upgrades import VERSION
from mtcore.core.errors import SpecError
from mtcore.core.languages import Direction, LanguageCode
from mtcore.core.options import Options, essential
from mtcore.data.corpus import Corpus
from mtcore.data.dataset_ref import DatasetRef, DatasetRefList, DatasetUse
from mtcore.metrics import METRICS, MetricName, MetricOptions, SpanMetricName, options_for_metric
from mtcore.metrics.neural import ModelOptions
from mtcore.runtime import hub
from mtcore.runtime.hub import ModelName

_PROMPT_FIELDS = ("source", "source_lang", "target_lang", "source_code", "target_code")


def _check_prompt(prompt: str) -> str:
    fields = [part[1:] for part in Formatter().parse(prompt) if part[1] is not None]
    for name, style, conversion in fields:
        if name not in _PROMPT_FIELDS or style or conversion:
            known = ", ".join(f"{{{field}}}" for field in _PROMPT_FIELDS)
            raise ValueError(f"{{{name}}} is not one of {known}; write a literal brace twice")
    if [name for name, *_ in fields].count("source") != 1:
        raise ValueError("a prompt must contain {source} exactly once")
    return prompt


Prompt = Annotated[str, Field(max_length=8000), AfterValidator(_check_prompt)]


class Demonstration(Options):
    source: str = Field(min_length=1, max_length=2000)
    translation: str = Field(min_length=1, max_length=2000)


class LanguagePair(Options):
    """Another language pair for the same run, with its own data."""

    source_lang: LanguageCode
    target_lang: LanguageCode
    train: DatasetRef | None = None
    test: DatasetRefList = []

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)


class Spec(Options):
    """The complete description of one run."""

    title: ClassVar[str]

    method: str
    version: Literal[2] = VERSION
    """The version of the spec format. A spec with an earlier version keeps its old meaning."""
    source_lang: LanguageCode = essential()
    """A language code, such as `en`."""
    target_lang: LanguageCode = essential()
    """A language code, such as `de` or `pt-BR`."""
    test: DatasetRefList = essential([])
    """The test sets. The scores and the heatmap are computed on them."""
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)

    @property
    def gpus(self) -> int:
        """The number of GPUs that the run uses, if its worker has GPUs."""
        return 1

    def data_uses(self) -> Iterator[DatasetUse]:
        """Each dataset that the run reads, with its role."""
        for index, data in enumerate(self.test):
            yield DatasetUse(f"test.{index}", "test", data, self.direction)

    def check_data(self, corpora: Mapping[str, Corpus], labels: Mapping[str, str]) -> None:
        """Raise SpecError if the corpora do not fit together. The keys are field names."""

    def trained_on(self) -> list[str]:
        """The metrics that training optimises."""
        return []

    def optimises(self, metric: str) -> bool:
        """Whether training optimises this metric, or another one that uses the same model."""
        models = {METRICS[name].options_name or name for name in self.trained_on()}
        return (METRICS[metric].options_name or metric) in models

    def metric_names(self) -> list[str]:
        """Every metric that the run loads."""
        return []

    def model_uses(self) -> dict[str, str]:
        """The name of each model that the run loads, by the field that gives it."""
        return {}

    def check_model(self, field: str, pin: hub.ModelPin) -> None:
        """Raise InputError if the model that this field names cannot be used for it."""

    def severity_map_uses(self) -> dict[str, str]:
        """The name of each severity map that the run uses, by the field that gives it."""
        return {}


class ScoringSpec(Spec):
    """The options of a method that scores translations."""

    metrics: list[MetricName] = Field(["bleu", "chrf"], min_length=1)
    """The metrics to report for each test set."""
    span_metric: SpanMetricName | None = None
    """The metric that marks errors in the heatmap. Default: the span metric that the run already
    uses, or else `reference_spans`."""
    metric_options: MetricOptions = MetricOptions()

    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self._requested_metrics())))

    def _requested_metrics(self) -> list[str | None]:
        return [self.span_metric, *self.trained_on(), *self.metrics]

    def model_uses(self) -> dict[str, str]:
        uses = {}
        for name in self.metric_names():
            options = options_for_metric(name, self.metric_options)
            if isinstance(options, ModelOptions):
                uses[f"metric_options.{METRICS[name].options_name}.model"] = options.model
        return uses

    def check_model(self, field: str, pin: hub.ModelPin) -> None:
        if field == "model":
            hub.check_translator(pin)
        else:
            METRICS[field.split(".")[1]].check_model(pin)

    @model_validator(mode="after")
    def _metrics_have_models(self) -> Self:
        for field, name in self.model_uses().items():
            if not name:
                raise SpecError({field: "choose the annotator to use"})
        return self


class LineageOptions(Options):
    """The options of a method whose `model` can be the result of earlier runs."""

    exclude_trained_sources: bool = True
    """Leave out the test and dev segments that an earlier run trained this model on. They would
    make its scores too optimistic."""


class RunSpec(LineageOptions, ScoringSpec):
    """The options of a method that has a translation model."""

    model: ModelName = essential()
    """A Hugging Face name, a model folder, or on the server `run:ID` for a run's tuned model."""
    language_variants: Literal["exact", "loose"] | None = None
    """`exact` tells the model the script and region of each language. `loose` names only the
    language, and uses the nearest language tag. Default: the setting that the model was tuned with,
    or else `exact`."""
    other_pairs: list[LanguagePair] = Field([], max_length=64)
    """More language pairs, each with its own `source_lang`, `target_lang`, `train` and `test`."""
    split_sentences: bool | None = None
    """Give the model one sentence at a time. Default: yes, except for chat models, which get one
    line at a time."""
    protect_text: bool = True
    """Keep tags, placeholders and characters that the model cannot read away from the model, and
    put them back in its translation. In training, losing one, or a number, is a critical error."""
    decode: DecodeOptions = DecodeOptions()
    prompt: Prompt | None = None
    """The prompt must contain {source}. It may contain the language names, {source_lang} and
    {target_lang}, and the language codes, {source_code} and {target_code}. Default: the model's own
    prompt."""
    demonstrations: list[Demonstration] = Field([], max_length=16)
    """Few-shot examples for a decoder-only model. Each has a `source` and a `translation`."""
    max_length: int | None = Field(None, ge=1, le=8192)
    """The maximum number of tokens in a translation. Default: the source's length in bytes, plus
    32."""
    precision: Literal["auto", "fp32", "tf32", "bf16"] = "auto"
    """`auto` uses bf16 where the hardware has it, except to decode test sets on a CPU. `tf32` is
    fp32 with faster, less exact matrix products on a GPU."""
    devices: int = Field(1, ge=1, le=64)
    """The number of GPUs, all on one worker, that share the work. With no GPU, it is the number of
    processes."""
    metric_device: bool = False
    """Give each of those GPUs a second GPU for neural metrics. Use this when the model and the
    metrics do not fit on one GPU."""

    @property
    def gpus(self) -> int:
        return self.devices * (1 + self.metric_device)

    @property
    def is_bare(self) -> bool:
        """Whether the model gets each segment exactly as it is, as in the papers."""
        return self.split_sentences is False and not self.protect_text

    def data_uses(self) -> Iterator[DatasetUse]:
        yield from super().data_uses()
        for number, pair in enumerate(self.other_pairs):
            for index, data in enumerate(pair.test):
                yield DatasetUse(f"other_pairs.{number}.test.{index}", "test", data, pair.direction)

    def _requested_metrics(self) -> list[str | None]:
        mbr = self.decode.utility_weights if self.decode.strategy == "mbr" else {}
        return [*super()._requested_metrics(), *mbr]

    def model_uses(self) -> dict[str, str]:
        return {"model": self.model} | super().model_uses()
