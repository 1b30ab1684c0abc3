"""The kinds of model that a run can have, and how the pages treat each of them."""

from dataclasses import dataclass

from mtcore.config.presets import PRESETS


@dataclass(frozen=True)
class ModelKind:
    translates: bool
    default_model: str  # the run form's first choice
    follow_up_presets: tuple[str, ...]  # "Train further" takes the first that suits the data
    baseline_label: str  # what the tuned model's scores are compared with
    step_zero_label: str  # what the held-out samples of step 0 show


TRANSLATION_MODEL = ModelKind(
    translates=True,
    default_model="google-t5/t5-small",
    follow_up_presets=("fix_errors", "self_improve"),
    baseline_label="base",
    step_zero_label="base model",
)
ANNOTATOR = ModelKind(
    translates=False,
    default_model=PRESETS["annotator"].spec["model"],
    follow_up_presets=("annotator",),
    baseline_label="marking everything",
    step_zero_label="known errors",
)


def model_kind_of(method: str) -> ModelKind:
    return ANNOTATOR if method == "annotator" else TRANSLATION_MODEL
