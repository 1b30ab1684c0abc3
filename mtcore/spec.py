"""The options that methods share. Forms, the API and the command line all derive from these."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from string import Formatter
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from mtcore import hub
from mtcore.data.uses import Data, DataList, DataUse
from mtcore.errors import SpecError
from mtcore.hub import ModelName
from mtcore.imports import large_imports
from mtcore.languages import Direction, LanguageCode
from mtcore.metrics import METRICS, MetricName, MetricOptions, SpanMetricName, Utility, options_of
from mtcore.metrics.neural import ModelOptions
from mtcore.options import Options, essential
from mtcore.upgrades import VERSION

if TYPE_CHECKING:
    from mtcore.data.corpus import Corpus
    from mtcore.events import Finished
    from mtcore.training.trainer import Trainer

_PROMPT_FIELDS = ("source", "source_lang", "target_lang", "source_code", "target_code")


def _check_prompt(prompt: str) -> str:
    fields = [part[1:] for part in Formatter().parse(prompt) if part[1] is not None]
    for name, style, conversion in fields:
        if name not in _PROMPT_FIELDS or style or conversion:
            known = ", ".join(f"{{{field}}}" for field in _PROMPT_FIELDS)
            raise ValueError(f"{{{name}}} is not one of {known}; write a literal brace twice")
    if [name for name, *_ in fields].count("source") != 1:
        raise ValueError("a prompt holds {source} once")
    return prompt


Prompt = Annotated[str, Field(max_length=8000), AfterValidator(_check_prompt)]


class Sampling(Options):
    """Ancestral sampling, ranked by minimum Bayes risk."""

    samples: int = essential(8, ge=2, le=1024)
    """Translations drawn for each source."""
    utility: Utility = essential("chrf")
    """The metric by which samples are compared with each other, or a weighted mix of metrics."""
    temperature: float = Field(0.7, gt=0, le=5)
    """Below 1, likely tokens become likelier."""
    epsilon: float = Field(0, ge=0, lt=1)
    """Never draw a token less likely than this; 0.02 is usual for epsilon sampling."""
    aggregate: bool = False
    """Reference aggregation: an approximation, for hundreds of samples with `chrf` or `comet`."""

    @model_validator(mode="after")
    def _utility_can_aggregate(self) -> Self:
        for name in self.utility_weights if self.aggregate else ():
            if not METRICS[name].can_aggregate():
                raise SpecError({"aggregate": f"{name} has no reference aggregation"})
        return self

    @property
    def utility_weights(self) -> dict[str, float]:
        return {self.utility: 1.0} if isinstance(self.utility, str) else self.utility


class Decode(Sampling):
    """How the test sets are translated."""

    strategy: Literal["beam", "greedy", "mbr"] = "beam"
    beams: int = Field(4, ge=1, le=64)

    @property
    def width(self) -> int:
        """Beams, where a search is wanted."""
        return 1 if self.strategy == "greedy" else self.beams

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"strategy": value} if isinstance(value, str) else value


class Demonstration(Options):
    source: str = Field(min_length=1, max_length=2000)
    translation: str = Field(min_length=1, max_length=2000)


class LanguagePair(Options):
    """One more direction for the same run."""

    source_lang: LanguageCode
    target_lang: LanguageCode
    train: Data | None = None
    test: DataList = []

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)


class Spec(Options):
    title: ClassVar[str]

    method: str
    version: Literal[2] = VERSION
    """Of the spec's format. A spec that states an earlier one keeps its old meaning."""
    source_lang: LanguageCode = essential()
    """A language code, such as `en`."""
    target_lang: LanguageCode = essential()
    """A language code, such as `de` or `pt-BR`."""
    test: DataList = essential([])
    """What the scores and the heatmap are of."""
    seed: int = Field(0, ge=0, lt=2**32)

    @abstractmethod
    def execute(self, run: Any) -> "Finished | None":
        """Do the whole run."""

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)

    @property
    def gpus(self) -> int:
        """How many it uses, on a worker that has any."""
        return 1

    def data_uses(self) -> Iterator[DataUse]:
        for index, data in enumerate(self.test):
            yield DataUse(f"test.{index}", "test", data, self.direction)

    def check_data(self, corpora: Mapping[str, "Corpus"]) -> None:
        """Raise SpecError if the corpora, by the fields that name them, do not fit together."""

    def trained_on(self) -> list[str]:
        """The metrics that training optimises."""
        return []

    def optimises(self, metric: str) -> bool:
        """`xcomet` and `xcomet_mqm` are one model, so a gain in either flatters the other."""
        models = {METRICS[name].configured_by or name for name in self.trained_on()}
        return (METRICS[metric].configured_by or metric) in models

    def metric_names(self) -> list[str]:
        """Every metric that the run loads."""
        return []

    def model_uses(self) -> dict[str, str]:
        return {}

    def check_model(self, field: str, pin: hub.ModelPin) -> None:
        """Raise InputError if the model that this field names cannot serve there."""

    def severity_map_uses(self) -> dict[str, str]:
        return {}

    @model_validator(mode="after")
    def _train_is_not_test(self) -> Self:
        uses = list(self.data_uses())
        held = [(use.data, use.direction) for use in uses if use.role != "train"]
        for use in uses:
            if use.role == "train" and (use.data, use.direction) in held:
                fault = "the training data is also a test or dev set; split it first"
                raise SpecError({use.field: fault})
        return self


class ScoringSpec(Spec):
    """The options of a method that scores translations."""

    metrics: list[MetricName] = Field(["bleu", "chrf"], min_length=1)
    """Reported for each test set."""
    span_metric: SpanMetricName | None = None
    """Marks errors for the heatmap. By default, the run's own, or else `reference_spans`."""
    metric_options: MetricOptions = MetricOptions()

    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self._metrics_wanted())))

    def _metrics_wanted(self) -> list[str | None]:
        return [self.span_metric, *self.trained_on(), *self.metrics]

    def model_uses(self) -> dict[str, str]:
        uses = {}
        for name in self.metric_names():
            options = options_of(name, self.metric_options)
            if isinstance(options, ModelOptions) and (field := METRICS[name].configured_by):
                uses[f"metric_options.{field[0]}.model"] = options.model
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


class RunSpec(ScoringSpec):
    """The options of a method that has a translation model."""

    model: ModelName = essential()
    """A Hugging Face name, a model folder, or on the server `run:ID` for a run's tuned model."""
    language_variants: Literal["exact", "loose"] | None = None
    """`exact` tells the model each language's script and region. `loose` names only the language,
    and takes the nearest language tag. By default as the model was tuned, or else `exact`."""
    other_pairs: list[LanguagePair] = Field([], max_length=64)
    """Further directions, each with its own `source_lang`, `target_lang`, `train` and `test`."""
    decode: Decode = Decode()
    prompt: Prompt | None = None
    """Holds {source}. It may hold the languages' names, {source_lang} and {target_lang}, and their
    codes, {source_code} and {target_code}. By default, the model's."""
    demonstrations: list[Demonstration] = Field([], max_length=16)
    """Fixed examples, each a `source` and a `translation`, shown to a decoder-only model."""
    max_length: int | None = Field(None, ge=1, le=8192)
    """The most tokens in a translation. By default, 32 more than its source has bytes."""
    precision: Literal["auto", "fp32", "tf32", "bf16"] = "auto"
    """`auto` uses bf16 where the hardware has it, except to decode test sets on a CPU. `tf32` is
    fp32 with faster, less exact matrix products on a GPU."""
    devices: int = Field(1, ge=1, le=64)
    """GPUs of one worker that share the work, or with no GPU, processes."""
    metric_device: bool = False
    """Pair each of those GPUs with another, for neural metrics that are too large to share it."""

    @property
    def gpus(self) -> int:
        return self.devices * (1 + self.metric_device)

    def execute(self, run: Any) -> "Finished | None":
        with run.reporter.stage("Start"), large_imports():
            from mtcore.pipeline import execute  # torch takes seconds to load

        return execute(run)

    def data_uses(self) -> Iterator[DataUse]:
        yield from super().data_uses()
        for number, pair in enumerate(self.other_pairs):
            for index, data in enumerate(pair.test):
                yield DataUse(f"other_pairs.{number}.test.{index}", "test", data, pair.direction)

    def _metrics_wanted(self) -> list[str | None]:
        mbr = self.decode.utility_weights if self.decode.strategy == "mbr" else {}
        return [*super()._metrics_wanted(), *mbr]

    def model_uses(self) -> dict[str, str]:
        return {"model": self.model} | super().model_uses()


class Lora(Options):
    rank: int = Field(16, ge=1, le=1024)
    alpha: float = Field(32, gt=0)


class Guard(Options):
    """The watch that training keeps on a held-out slice."""

    enabled: bool = True
    """Keep the best checkpoint, and stop when the model degrades. Off, the last one is kept."""
    metric: MetricName | None = None
    """Scores the slice. By default the first of chrF, BLEU and TER that is not trained on."""
    size: int = Field(200, ge=1, le=10_000)
    """The most segments held out; never over a tenth of the training data."""
    every: int | None = Field(None, ge=1)
    """Steps between checks. By default an eighth of the run; a quarter if short, 250 if long."""
    patience: int = Field(5, ge=1)
    """Stop after this many checks without a new best score."""


class Optimization(Options):
    """What the training loop needs to know, whatever it trains."""

    max_steps: int | None = essential(None, ge=1, le=10**8)
    """Train for this many steps, however many epochs that makes. By default, `epochs` decides."""
    epochs: float = Field(1, gt=0, le=1000)
    gradient_checkpointing: bool = False
    """Recompute activations, to save memory."""
    optimizer: Literal["adamw", "adam", "rmsprop", "sgd"] = "adamw"
    learning_rate: float | None = Field(None, gt=0, le=10)
    """By default, set from the method and the model's width."""
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    """How the learning rate decays after warm-up."""
    warmup_steps: int | None = Field(None, ge=0)
    """By default, a twentieth of the run."""
    weight_decay: float = Field(0, ge=0, le=1)
    max_grad_norm: float = Field(1, gt=0)
    checkpoint_seconds: float = Field(300, ge=0)
    """How often to save all that is needed to go on after a crash."""


class TrainingSpec(Optimization, RunSpec):
    # Likelihood ratios need the same network on every pass, so only SFT keeps dropout.
    dropout: ClassVar[bool] = False

    train: Data = essential()
    """Sources that are also in a test or dev set are left out."""
    dev: Data | None = None
    """Chooses the checkpoint to keep. By default, a slice of the training data."""
    max_sources: int | None = Field(10_000, ge=1)
    """Train on a random sample of at most this many segments."""
    max_source_length: int = Field(512, ge=1, le=8192)
    """Skip training segments with more tokens than this on either side."""
    batch_size: int = Field(8, ge=1, le=4096)
    """Source segments in a step, each with all its samples or pairs."""
    gradient_accumulation: int = Field(1, ge=1, le=4096)
    """Split each batch into at least this many passes, to save memory. The result is the same."""
    tuning: Literal["full", "lora"] = "full"
    lora: Lora = Lora()
    sharding: Literal["ddp", "fsdp"] = "ddp"
    """With several devices, each has the whole model, or a share of it and of its optimiser."""
    guard: Guard = Guard()

    @property
    @abstractmethod
    def base_learning_rate(self) -> float:
        """The default for a T5 that is 512 wide; `training.optimizer` scales it."""

    @abstractmethod
    def fit(self, trainer: "Trainer") -> None:
        """Train `trainer.policy`."""

    def references_for(self) -> str | None:
        """What needs the training data to have references, if anything does."""
        return None

    def data_uses(self) -> Iterator[DataUse]:
        yield DataUse("train", "train", self.train, self.direction, self.references_for())
        for index, pair in enumerate(self.other_pairs):
            if pair.train is not None:
                field = f"other_pairs.{index}.train"
                yield DataUse(field, "train", pair.train, pair.direction, self.references_for())
        if self.dev is not None:
            yield DataUse("dev", "dev", self.dev, self.direction)
        yield from super().data_uses()

    def _metrics_wanted(self) -> list[str | None]:
        return [*super()._metrics_wanted(), self.guard.metric]
