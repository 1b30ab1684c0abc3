from pydantic import create_model

from mtcore.config.pins import Pins
from mtcore.core.options import Options
from mtcore.methods import parse_spec
from mtcore.metrics import METRICS, MetricOptions
from mtcore.metrics.base import Metric
from mtcore.run.metric_set import MetricSet
from tests.support.launching import LANGUAGES
from tests.support.shorthand import segment


class LengthOptions(Options):
    offset: int = 0


class Length(Metric):
    name, title, licence = "length", "Length", "MIT"
    options_name, options_class = "length", LengthOptions

    def score_sentences(self, segments, texts):
        return [len(text) + self.options.offset for text in texts]


def test_a_metric_with_no_model_gets_its_options_and_is_cached_by_them(monkeypatch):
    monkeypatch.setitem(METRICS, "length", Length)
    all_options = create_model("AllOptions", __base__=MetricOptions, length=LengthOptions)
    spec = parse_spec({"method": "translate", "model": "m", "test": [1], **LANGUAGES})

    def metric_with(offset):
        options = all_options(length=LengthOptions(offset=offset))
        return MetricSet(spec.model_copy(update={"metric_options": options}), Pins())["length"]

    assert metric_with(10).score_sentences([segment()], ["abc"]) == [13]
    assert metric_with(10).cache_key == metric_with(10).cache_key != metric_with(0).cache_key
