"""CometKiwi, the COMET metric that needs no reference."""

from mtcore.metrics.comet_base import CometMetric
from mtcore.metrics.neural import ModelOptions, model_field
from mtcore.runtime.hub import ModelName


class CometKiwiOptions(ModelOptions):
    model: ModelName = model_field("Unbabel/wmt22-cometkiwi-da")


class CometKiwi(CometMetric):
    """For CometKiwi-23, set the model to `Unbabel/wmt23-cometkiwi-da-xl`."""

    name = "cometkiwi"
    title = "CometKiwi"
    licence = "CC-BY-NC-SA-4.0"
    needs_reference = False
    options_name = "cometkiwi"
    options_class = CometKiwiOptions
    class_identifiers = ("unified_metric",)
