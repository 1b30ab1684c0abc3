"""The options that PPO, REINFORCE and GRPO share."""

from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from mtcore.config.training import TrainingSpec
from mtcore.core.errors import SpecError
from mtcore.core.options import Options, essential
from mtcore.metrics import METRICS, SPAN_METRICS, MetricName

SeverityMapName = Annotated[
    str, Field(max_length=100), WithJsonSchema({"type": "string", "x-choice": "severity_map"})
]


class RewardOptions(Options):
    level: Literal["token", "sentence"] = essential("token")
    """Give a reward to each token, or one reward to the whole translation."""
    metric: MetricName = essential()
    """The reward metric. At token level, use one that marks error spans, or `bleu` for partial
    BLEU."""
    severity_map: SeverityMapName = essential("graded")
    """The table that gives a token's reward for each error severity."""
    omission_weight: float = Field(1.5, ge=0, le=100)
    """The cost of each missing word, as a multiple of a wrong word's cost."""
    infer_omissions: bool = True
    """Treat the words by which a rollout is too short as an omission. This is for xCOMET and
    annotators, which do not mark omissions."""
    penalize_untranslated: bool | None = None
    """Count a wrong word that is copied from the source as a missing word too. Without this, a weak
    model can learn to copy the source. Default: only for decoder-only models."""
    sentence_metric: MetricName | None = None
    """Add this metric's sentence reward to the token rewards."""
    sentence_weight: float = Field(0.25, gt=0, le=100)
    """The weight of the added sentence reward. The token rewards have weight 1."""
    normalize: bool = True
    """Scale each batch's rewards to mean 0 and standard deviation 1. Without this, a map such as
    `graded` rewards every extra token, and translations grow too long."""
    clip: float = Field(10, gt=0)
    """Normalised rewards are clipped at this many standard deviations."""

    @model_validator(mode="after")
    def _level_suits_metric(self) -> Self:
        if self.level == "token" and self.metric not in (*SPAN_METRICS, "bleu"):
            problem = f"{self.metric} gives no token rewards"
            choices = ", ".join([*SPAN_METRICS, "bleu"])
            raise SpecError(
                {"reward.metric": f"{problem}; choose {choices}, or the sentence level"}
            )
        if self.level == "sentence" and self.sentence_metric:
            raise SpecError(
                {"reward.sentence_metric": "a sentence reward can be added only to token rewards"}
            )
        return self


class RlSpec(TrainingSpec):
    reward: RewardOptions
    batch_size: int = Field(16, ge=1, le=4096)
    """The number of source segments in a step."""
    temperature: float = Field(0.7, gt=0, le=5)
    """The sampling temperature for rollouts."""
    kl_weight: float = Field(0.05, ge=0, le=100)
    """The weight of the KL penalty, which keeps the model close to the one it started from."""
    kl_target: float | None = Field(None, gt=0)
    """Adapt the KL weight so that the KL divergence per sentence approaches this value, in nats.
    If this is empty, the weight is fixed."""
    half_reference: bool = False
    """Store the frozen reference model in bf16, to save memory. LoRA needs no separate copy."""

    @property
    def base_learning_rate(self) -> float:
        # One reward per sentence gives noisier gradients than one per token.
        return 3e-4 if self.reward.level == "token" else 1e-4

    @property
    def reference_dtype(self) -> Literal["float32", "bfloat16"]:
        return "bfloat16" if self.half_reference else "float32"

    @property
    def group_size(self) -> int:
        """The number of rollouts for each source."""
        return 1

    def trained_on(self) -> list[str]:
        return list(filter(None, [self.reward.metric, self.reward.sentence_metric]))

    def references_needed_by(self) -> str | None:
        names = (name for name in self.trained_on() if METRICS[name].needs_reference)
        return next((f"the reward {name}" for name in names), None)

    def severity_map_uses(self) -> dict[str, str]:
        return {"reward.severity_map": self.reward.severity_map}
