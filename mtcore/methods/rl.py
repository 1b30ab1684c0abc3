"""The options that PPO, REINFORCE and GRPO share."""

from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from mtcore.errors import SpecError
from mtcore.metrics import METRICS, SPAN_METRICS, MetricName
from mtcore.options import Options, essential
from mtcore.spec import TrainingSpec

SeverityMapName = Annotated[
    str, Field(max_length=100), WithJsonSchema({"type": "string", "x-choice": "severity_map"})
]


class Reward(Options):
    level: Literal["token", "sentence"] = essential("token")
    """A reward for each token, or one for the whole translation."""
    metric: MetricName = essential()
    """At token level, a metric that marks error spans, or `bleu` for partial BLEU."""
    severity_map: SeverityMapName = essential("graded")
    """Turns the severity of a token's error into its reward."""
    omission_weight: float = Field(1.5, ge=0, le=100)
    """The cost of each missing word, as a multiple of a wrong word's cost."""
    infer_omissions: bool = True
    """A span model marks no omissions, so count the words by which a rollout is too short."""
    sentence_metric: MetricName | None = None
    """Mix this metric's sentence reward in with the token rewards."""
    sentence_weight: float = Field(0.25, gt=0, le=100)
    """The weight of the mixed-in sentence reward, where the token rewards have 1."""
    normalize: bool = True
    """Standardise each batch's rewards. Raw, a map such as `graded` pays the model to ramble."""
    clip: float = Field(10, gt=0)
    """Normalised rewards are clipped at this many deviations."""

    @model_validator(mode="after")
    def _level_suits_metric(self) -> Self:
        if self.level == "token" and self.metric not in (*SPAN_METRICS, "bleu"):
            fault = f"{self.metric} gives no token rewards"
            choices = ", ".join([*SPAN_METRICS, "bleu"])
            raise SpecError({"reward.metric": f"{fault}; choose {choices}, or the sentence level"})
        if self.level == "sentence" and self.sentence_metric:
            raise SpecError({"reward.sentence_metric": "only token rewards can have one mixed in"})
        return self


class RlSpec(TrainingSpec):
    reward: Reward
    batch_size: int = Field(16, ge=1, le=4096)
    """Source segments in a step."""
    temperature: float = Field(0.7, gt=0, le=5)
    """Of the rollouts."""
    kl_weight: float = Field(0.05, ge=0, le=100)
    """The cost of each nat by which the policy leaves the model it started from."""
    kl_target: float | None = Field(None, gt=0)
    """Adapt the KL weight towards this many nats a sentence. By default, it is fixed."""
    half_reference: bool = False
    """Keep the frozen copy of the model in bf16. LoRA needs no copy."""

    @property
    def base_learning_rate(self) -> float:
        return 3e-4 if self.reward.level == "token" else 1e-4  # one reward a sentence is noisier

    @property
    def group_size(self) -> int:
        """Rollouts for each source."""
        return 1

    def trained_on(self) -> list[str]:
        return list(filter(None, [self.reward.metric, self.reward.sentence_metric]))

    def references_for(self) -> str | None:
        needy = (name for name in self.trained_on() if METRICS[name].needs_reference)
        return next((f"the reward {name}" for name in needy), None)

    def severity_map_uses(self) -> dict[str, str]:
        return {"reward.severity_map": self.reward.severity_map}
