"""The choice of the metric that ranks a comparison's regressions."""

from types import SimpleNamespace

import pytest

from jobs.services.comparisons import _sentence_metric


def system(**signatures):
    results = {
        metric: SimpleNamespace(metric_signature=signature)
        for metric, signature in signatures.items()
    }
    return SimpleNamespace(results=results)


@pytest.mark.parametrize(
    ("focus", "verdict_metric", "expected"),
    [
        (system(bleu="a", chrf="a", comet="a"), "comet", "comet"),
        (system(bleu="a", chrf="a", comet="a"), "bleu", "chrf"),
        (system(bleu="a", comet="a"), "bleu", "comet"),
        (system(bleu="a", comet="another model"), "bleu", "bleu"),
        (system(bleu="a"), "bleu", "bleu"),
    ],
)
def test_bleu_ranks_sentences_only_if_no_other_metric_is_comparable(
    focus, verdict_metric, expected
):
    baseline = system(bleu="a", chrf="a", comet="a")
    assert _sentence_metric(baseline, focus, verdict_metric) == expected
