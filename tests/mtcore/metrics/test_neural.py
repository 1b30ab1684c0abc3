import shutil

import numpy as np
import pytest
import torch

from mtcore.core.errors import InputError
from mtcore.core.segments import SEVERITY_MAPS, Span
from mtcore.core.text import UNIT
from mtcore.metrics import METRICS
from mtcore.metrics.base import Metric
from mtcore.metrics.xcomet import decode_spans
from mtcore.runtime import hub
from mtcore.training.rl.token_rewards import span_rewards
from tests.support import tiny_metrics
from tests.support.shorthand import marked, segment
from tests.support.texts import PAIRS

SEGMENTS = [segment(*pair) for pair in PAIRS[:12]]
TEXTS = [target for _, target in PAIRS[1:13]]
CORRECT, MINOR, MAJOR, CRITICAL = np.eye(4).tolist()


def load(name, folder, **options):
    kind = METRICS[name]
    return kind(
        kind.options_class(model=str(folder), **options), hub.pin_model(str(folder), folder)
    )


def test_rows_with_and_without_references_can_share_a_call(tiny):
    metric, mixed = load("xcomet", tiny("xcomet")), [SEGMENTS[0], segment(SEGMENTS[1].source)]
    alone = [
        metric.score_sentences([one], [text])[0] for one, text in zip(mixed, TEXTS, strict=False)
    ]
    assert metric.score_sentences(mixed, TEXTS[:2]) == pytest.approx(alone, abs=1e-6)


def test_comet_as_a_utility_equals_scoring_every_pair(tiny):
    metric = load("comet", tiny("comet"))
    expected = Metric.score_pairwise(metric, SEGMENTS[0], TEXTS[:4])
    np.testing.assert_allclose(metric.score_pairwise(SEGMENTS[0], TEXTS[:4]), expected, atol=1e-6)


def test_xcomet_marks_words_though_a_special_token_is_typed_before_them(tiny):
    text = "<pad> <pad> Wir sehen heute einen Vogel."
    [annotation] = load("xcomet", tiny("xcomet")).annotate(SEGMENTS[:1], [text])
    assert marked(text, annotation)[-2:] == [("heute", "minor"), ("Vogel", "major")]


@pytest.mark.parametrize("before", ["Wir sehen einen", "😀 Wir sehen", "我们看到", "نحن نرى"])
def test_a_span_loses_the_space_before_its_word(before):
    """Case 1."""
    text, cut = f"{before} Vogel", len(before)
    annotation = decode_spans(
        text, [(0, 0), (0, cut), (cut, cut + 6), (0, 0)], [CORRECT, CORRECT, MAJOR, CORRECT], 510
    )
    assert annotation.spans == (Span(cut + 1, cut + 6, "major", 1),)


def test_a_span_that_runs_through_the_end_token_is_kept():
    """Case 3."""
    annotation = decode_spans("Guten Tag", [(0, 0), (0, 5), (5, 9), (0, 0)], [CRITICAL] * 4, 510)
    assert annotation.spans == (Span(0, 9, "critical", 1),)


def test_a_critical_subword_is_not_graded_by_the_minor_one_before_it():
    annotation = decode_spans("Guten Tag", [(0, 5), (5, 9)], [MINOR, CRITICAL], 510)
    assert marked("Guten Tag", annotation) == [("Guten", "minor"), ("Tag", "critical")]


def test_the_tail_of_a_long_translation_is_not_scored_and_not_rewarded_as_correct(tiny):
    """Case 4."""
    metric, text = load("xcomet", tiny("xcomet")), "Wir sehen " * 300 + "einen Vogel"
    [annotation] = metric.annotate(SEGMENTS[:1], [text])
    ranges = [unit.span() for unit in UNIT.finditer(text)]
    rewards = span_rewards(text, ranges, True, annotation, SEVERITY_MAPS["graded"], 1)
    assert 0 < annotation.unscored_from < len(text) - 20
    assert rewards[0] == 8
    assert rewards[-20:].max() < 8
    assert metric.count_truncated(SEGMENTS[:2], [text, "Ja."]) == 1


def test_an_empty_translation_is_not_faultless(tiny):
    [annotation] = load("xcomet", tiny("xcomet")).annotate(SEGMENTS[:1], [""])
    assert [lost.severity for lost in annotation.omissions] == ["critical"]


def test_a_checkpoint_without_its_span_head_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny("xcomet"), tmp_path / "headless")
    checkpoint = torch.load(folder / "checkpoints/model.ckpt")
    del checkpoint["state_dict"]["hidden2tag.weight"]
    torch.save(checkpoint, folder / "checkpoints/model.ckpt")
    with pytest.raises(InputError, match="lacks weights, such as hidden2tag"):
        load("xcomet", folder).load()


def test_one_metric_never_stands_in_for_another(tiny):
    with pytest.raises(InputError, match="regression_metric, not a xCOMET"):
        load("xcomet", tiny("comet")).load()


def test_bleurt_reads_the_reference_and_then_the_candidate(tmp_path):
    model, tokenizer = tiny_metrics.bleurt(tmp_path)
    expected = [
        model(**tokenizer(one.reference, text, return_tensors="pt")).logits.item()
        for one, text in zip(SEGMENTS, TEXTS, strict=True)
    ]
    assert load("bleurt", tmp_path).score_sentences(SEGMENTS, TEXTS) == pytest.approx(
        expected, abs=1e-5
    )
    assert np.std(expected) > 1e-3


@pytest.mark.parametrize("references", [True, False])
def test_metricx_reads_its_published_input_format(tmp_path, references):
    model, tokenizer = tiny_metrics.metricx(tmp_path)
    expected = []
    for one, text in zip(SEGMENTS, TEXTS, strict=True):
        typed = (
            f"source: {one.source} candidate: {text}" + f" reference: {one.reference}" * references
        )
        ids = tokenizer(typed, return_tensors="pt").input_ids[:, :-1]
        expected.append(
            model(ids, decoder_input_ids=torch.tensor([[0]])).logits[0, 0, 250089].item()
        )
    assert min(expected) > 0
    assert load("metricx", tmp_path, use_reference=references).score_sentences(
        SEGMENTS, TEXTS
    ) == pytest.approx(expected, abs=1e-4)


def test_a_job_without_comet_says_how_to_install_it(tiny, monkeypatch):
    metric = load("comet", tiny("comet"))
    monkeypatch.setattr("mtcore.runtime.comet_install.is_installed", lambda: False)
    with pytest.raises(InputError, match="not installed; run `errata setup`"):
        metric.load()
