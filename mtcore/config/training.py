"""The options that all training methods share."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import Field

from mtcore.config.base import RunSpec
from mtcore.core.options import Options, essential
from mtcore.data.dataset_ref import DatasetRef, DatasetUse, WeightedDatasetList, training_uses
from mtcore.metrics import MetricName


class LoraOptions(Options):
    rank: int = Field(16, ge=1, le=1024)
    alpha: float = Field(32, gt=0)


class GuardOptions(Options):
    """Validation on held-out data during training, with early stopping."""

    enabled: bool = True
    """Keep the best checkpoint, and stop if the model gets worse. If this is off, the last
    checkpoint is kept."""
    metric: MetricName | None = None
    """The metric that scores the held-out data. Default: the first of chrF, BLEU and TER that
    training does not optimise."""
    size: int = Field(200, ge=1, le=10_000)
    """The maximum number of held-out segments. At most a tenth of the training data is held out."""
    every: int | None = Field(None, ge=1)
    """The number of steps between checks. Default: a quarter of a short run, an eighth of a run of
    80 steps or more, and at most 250."""
    patience: int = Field(5, ge=1)
    """Stop after this many checks without a new best score."""


class OptimizerOptions(Options):
    """The options of the training loop, for translation models and annotators."""

    max_steps: int | None = essential(None, ge=1, le=10**8)
    """Train for exactly this many steps. If this is empty, `epochs` sets the number of steps."""
    epochs: float = Field(1, gt=0, le=1000)
    """The number of passes over the training examples."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    optimizer: Literal["adamw", "adam", "rmsprop", "sgd"] = "adamw"
    learning_rate: float | None = Field(None, gt=0, le=10)
    """Default: a rate that depends on the method and on the model's hidden size."""
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    """How the learning rate decays after warm-up."""
    warmup_steps: int | None = Field(None, ge=0)
    """Default: 5% of the steps."""
    weight_decay: float = Field(0, ge=0, le=1)
    max_grad_norm: float = Field(1, gt=0)
    checkpoint_seconds: float = Field(300, ge=0)
    """The time between checkpoints. After a crash, the run resumes from the last checkpoint."""


class TrainingSpec(OptimizerOptions, RunSpec):
    """The options of a method that trains a translation model."""

    # A probability ratio needs the same network in every forward pass, so only SFT uses dropout.
    dropout: ClassVar[bool] = False

    train: DatasetRef = essential()
    """The training data. Sources that are also in a test or dev set are left out."""
    more_train: WeightedDatasetList = []
    """More training datasets, which are shuffled together with `train`. Each may have a weight:
    the number of times that an epoch reads each of its rows."""
    dev: DatasetRef | None = None
    """The data that chooses the best checkpoint. Default: a held-out part of the training data."""
    max_sources: int | None = Field(10_000, ge=1)
    """Train on a random sample of at most this many segments."""
    max_source_length: int = Field(512, ge=1, le=8192)
    """Skip a training segment if its source or its reference has more tokens than this."""
    extend_vocabulary: bool = True
    """Add the characters that the references need to the model's vocabulary."""
    batch_size: int = Field(8, ge=1, le=4096)
    """The number of source segments in a step, each with all its samples or pairs."""
    gradient_accumulation: int = Field(1, ge=1, le=4096)
    """Split each batch into at least this many micro-batches, to save memory. This does not change
    the result."""
    tuning: Literal["full", "lora"] = "full"
    lora: LoraOptions = LoraOptions()
    sharding: Literal["ddp", "fsdp"] = "ddp"
    """With several devices, `ddp` puts the whole model on each one. `fsdp` divides the model and
    its optimiser between them."""
    guard: GuardOptions = GuardOptions()

    @property
    @abstractmethod
    def base_learning_rate(self) -> float:
        """The default rate for a T5 model of hidden size 512. `training.optimizer` scales it."""

    @property
    def reference_dtype(self) -> Literal["float32", "bfloat16"] | None:
        """The dtype of the frozen copy of the model, if the method needs one for full tuning."""
        return None

    @property
    def extends_vocabulary(self) -> bool:
        """A model can learn a new character only from references."""
        return self.extend_vocabulary and self.references_needed_by() is not None

    def references_needed_by(self) -> str | None:
        """The name of whatever needs references in the training data, for an error message."""
        return None

    def data_uses(self) -> Iterator[DatasetUse]:
        yield from training_uses(
            self.train, self.more_train, self.direction, self.references_needed_by()
        )
        for index, pair in enumerate(self.other_pairs):
            if pair.train is not None:
                field = f"other_pairs.{index}.train"
                yield DatasetUse(
                    field, "train", pair.train, pair.direction, self.references_needed_by()
                )
        if self.dev is not None:
            yield DatasetUse("dev", "dev", self.dev, self.direction)
        yield from super().data_uses()

    def _requested_metrics(self) -> list[str | None]:
        return [*super()._requested_metrics(), self.guard.metric]
