"""BLEU, chrF and TER, checked against sacreBLEU."""

import json
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from mtcore.metrics import METRICS
from tests.support.shorthand import segment
from tests.support.texts import PAIRS

bleu, chrf, ter = (METRICS[name]() for name in ("bleu", "chrf", "ter"))


@pytest.mark.parametrize(
    ("target", "text", "tokenizer"),
    [("zh", "明天我们去公园", "zh"), ("ja-JP", "明日は公園に行きます", "ja-mecab")],
)
def test_bleu_uses_the_tokenizer_of_the_target_language(target, text, tokenizer):
    score = bleu.score_corpus([segment("", text, target=target)], [text])
    assert score.score == pytest.approx(100)
    assert f"tok:{tokenizer}" in score.signature


def test_a_short_perfect_sentence_scores_100_bleu():
    assert bleu.score_sentences([segment("", "Guten Morgen")], ["Guten Morgen"]) == [
        pytest.approx(100)
    ]


@pytest.mark.parametrize("reference_count", [1, 2])
def test_scores_equal_those_of_the_sacrebleu_command(write, reference_count):
    texts, *references = (
        [target for _, target in PAIRS[shift : shift + 40]]
        for shift in (0, 1, 6)[: reference_count + 1]
    )
    text_file, *reference_files = (
        write(f"{index}.txt", "\n".join(lines) + "\n")
        for index, lines in enumerate([texts, *references])
    )
    command = [sys.executable, "-m", "sacrebleu", *reference_files, "-i", text_file]
    command += ["-m", "bleu", "chrf", "ter", "-w", "8"]
    expected_scores = json.loads(subprocess.check_output(command))
    segments = [segment("", *row) for row in zip(*references, strict=True)]
    for metric, expected in zip((bleu, chrf, ter), expected_scores, strict=True):
        actual = metric.score_corpus(segments, texts)
        assert actual.score == pytest.approx(expected["score"])
        assert actual.signature == expected["signature"]
        assert actual.sentences == metric.score_sentences(segments, texts)


@given(st.lists(st.text("ab ä😀", max_size=14), min_size=1, max_size=5))
def test_pairwise_chrf_equals_sacrebleu_on_each_pair(texts):
    expected = [[sacrebleu.sentence_chrf(text, [other]).score for other in texts] for text in texts]
    np.testing.assert_allclose(chrf.score_pairwise(segment(), texts), expected, atol=1e-9)


def test_normalize_negates_an_error_rate():
    assert ter.normalize([10, 50]).tolist() == [-0.1, -0.5]


def test_aggregated_chrf_matches_a_worked_example_and_is_exact_for_one_reference():
    texts = ["ab", "aa", "Das Haus", "das Haus da"]
    # Against the mean of "ab" and "aa", "ab" matches 1.5 of 2 unigrams and 0.5 of 1 bigram.
    against_mean = chrf.score_aggregated(segment(), texts[:2], np.array([0.5, 0.5]))
    assert against_mean[0] == pytest.approx(62.5)
    against_last = chrf.score_aggregated(segment(), texts, np.array([0, 0, 0, 1.0]))
    assert against_last == pytest.approx(chrf.score_pairwise(segment(), texts)[:, -1])
