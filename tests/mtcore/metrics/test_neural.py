"""The neural metrics, on tiny checkpoints, and the decoding of xCOMET's spans."""

import shutil

import numpy as np
import pytest
import torch

from mtcore.core.errors import InputError
from mtcore.core.segments import SEVERITY_MAPS, Span
from mtcore.core.text import TOKEN_PATTERN
from mtcore.metrics.base import Metric
from mtcore.metrics.xcomet_spans import decode_spans
from mtcore.training.rl.token_rewards import span_rewards
from tests.support import tiny_metrics
from tests.support.shorthand import marked_spans, segment
from tests.support.texts import PAIRS
from tests.support.tiny_metrics import create_metric

SEGMENTS = [segment(*pair) for pair in PAIRS[:12]]
TEXTS = [target for _, target in PAIRS[1:13]]
CORRECT, MINOR, MAJOR, CRITICAL = np.eye(4).tolist()


def test_segments_with_and_without_references_can_share_a_call(tiny):
    metric = create_metric("xcomet", tiny("xcomet"))
    mixed = [SEGMENTS[0], segment(SEGMENTS[1].source)]
    separately = [metric.score_sentences([mixed[i]], [TEXTS[i]])[0] for i in range(2)]
    assert metric.score_sentences(mixed, TEXTS[:2]) == pytest.approx(separately, abs=1e-6)


def test_pairwise_comet_equals_scoring_each_pair_separately(tiny):
    metric = create_metric("comet", tiny("comet"))
    expected = Metric.score_pairwise(metric, SEGMENTS[0], TEXTS[:4])
    np.testing.assert_allclose(metric.score_pairwise(SEGMENTS[0], TEXTS[:4]), expected, atol=1e-6)


def test_xcomet_marks_the_right_words_after_text_that_looks_like_a_special_token(tiny):
    text = "<pad> <pad> Wir sehen heute einen Vogel."
    [annotation] = create_metric("xcomet", tiny("xcomet")).annotate(SEGMENTS[:1], [text])
    assert marked_spans(text, annotation)[-2:] == [("heute", "minor"), ("Vogel", "major")]


@pytest.mark.parametrize("before", ["Wir sehen einen", "😀 Wir sehen", "我们看到", "نحن نرى"])
def test_a_span_excludes_the_space_before_its_word(before):
    text = f"{before} Vogel"
    space = len(before)
    offsets = [(0, 0), (0, space), (space, space + 6), (0, 0)]
    annotation = decode_spans(text, offsets, [CORRECT, CORRECT, MAJOR, CORRECT], 510)
    assert annotation.spans == (Span(space + 1, space + 6, "major", 1),)


def test_a_span_that_includes_the_end_token_is_kept():
    annotation = decode_spans("Guten Tag", [(0, 0), (0, 5), (5, 9), (0, 0)], [CRITICAL] * 4, 510)
    assert annotation.spans == (Span(0, 9, "critical", 1),)


def test_a_critical_subword_stays_critical_after_a_minor_one():
    annotation = decode_spans("Guten Tag", [(0, 5), (5, 9)], [MINOR, CRITICAL], 510)
    assert marked_spans("Guten Tag", annotation) == [("Guten", "minor"), ("Tag", "critical")]


def test_the_end_of_a_long_translation_is_not_scored_and_not_rewarded_as_correct(tiny):
    metric = create_metric("xcomet", tiny("xcomet"))
    text = "Wir sehen " * 300 + "einen Vogel"
    [annotation] = metric.annotate(SEGMENTS[:1], [text])
    offsets = [match.span() for match in TOKEN_PATTERN.finditer(text)]
    rewards = span_rewards(text, offsets, True, annotation, SEVERITY_MAPS["graded"], 1)
    assert 0 < annotation.unscored_from < len(text) - 20
    assert rewards[0] == 8
    assert rewards[-20:].max() < 8
    assert metric.count_truncated(SEGMENTS[:2], [text, "Ja."]) == 1


def test_an_empty_translation_is_a_critical_omission(tiny):
    [annotation] = create_metric("xcomet", tiny("xcomet")).annotate(SEGMENTS[:1], [""])
    assert [omission.severity for omission in annotation.omissions] == ["critical"]


def test_a_checkpoint_without_its_span_head_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny("xcomet"), tmp_path / "headless")
    checkpoint = torch.load(folder / "checkpoints/model.ckpt")
    del checkpoint["state_dict"]["hidden2tag.weight"]
    torch.save(checkpoint, folder / "checkpoints/model.ckpt")
    with pytest.raises(InputError, match="lacks weights, such as hidden2tag"):
        create_metric("xcomet", folder).load()


def test_the_checkpoint_of_another_metric_is_refused(tiny):
    with pytest.raises(InputError, match="regression_metric, not a model for xCOMET"):
        create_metric("xcomet", tiny("comet")).load()


def test_bleurt_reads_the_reference_and_then_the_candidate(tmp_path):
    model, tokenizer = tiny_metrics.bleurt(tmp_path)
    expected = [
        model(**tokenizer(test_segment.reference, text, return_tensors="pt")).logits.item()
        for test_segment, text in zip(SEGMENTS, TEXTS, strict=True)
    ]
    scores = create_metric("bleurt", tmp_path).score_sentences(SEGMENTS, TEXTS)
    assert scores == pytest.approx(expected, abs=1e-5)
    assert np.std(expected) > 1e-3


@pytest.mark.parametrize("use_reference", [True, False])
def test_metricx_reads_its_published_input_format(tmp_path, use_reference):
    model, tokenizer = tiny_metrics.metricx(tmp_path)
    expected = []
    for test_segment, text in zip(SEGMENTS, TEXTS, strict=True):
        model_input = f"source: {test_segment.source} candidate: {text}"
        if use_reference:
            model_input += f" reference: {test_segment.reference}"
        ids = tokenizer(model_input, return_tensors="pt").input_ids[:, :-1]
        logits = model(ids, decoder_input_ids=torch.tensor([[0]])).logits
        expected.append(logits[0, 0, 250089].item())
    assert min(expected) > 0
    metric = create_metric("metricx", tmp_path, use_reference=use_reference)
    assert metric.score_sentences(SEGMENTS, TEXTS) == pytest.approx(expected, abs=1e-4)


def test_a_job_without_comet_says_how_to_install_it(tiny, monkeypatch):
    metric = create_metric("comet", tiny("comet"))
    monkeypatch.setattr("mtcore.runtime.comet_install.is_installed", lambda: False)
    with pytest.raises(InputError, match="not installed; run `errata setup`"):
        metric.load()
