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
def test_bleu_takes_the_target_languages_tokenizer(target, text, tokenizer):
    """Case 11."""
    score = bleu.score_corpus([segment("", text, target=target)], [text])
    assert score.score == pytest.approx(100)
    assert f"tok:{tokenizer}" in score.signature


def test_a_short_perfect_sentence_earns_full_bleu():
    """Case 12."""
    assert bleu.score_sentences([segment("", "Guten Morgen")], ["Guten Morgen"]) == [
        pytest.approx(100)
    ]


@pytest.mark.parametrize("references", [1, 2])
def test_scores_equal_the_sacrebleu_commands(write, references):
    """Case 13."""
    columns = [[target for _, target in PAIRS[shift : shift + 40]] for shift in (0, 1, 6)][
        : references + 1
    ]
    files = [
        write(f"{index}.txt", "\n".join(column) + "\n") for index, column in enumerate(columns)
    ]
    command = [
        sys.executable,
        "-m",
        "sacrebleu",
        *files[1:],
        "-i",
        files[0],
        "-m",
        "bleu",
        "chrf",
        "ter",
        "-w",
        "8",
    ]
    segments = [segment("", *row) for row in zip(*columns[1:], strict=True)]
    for metric, theirs in zip(
        (bleu, chrf, ter), json.loads(subprocess.check_output(command)), strict=True
    ):
        ours = metric.score_corpus(segments, columns[0])
        assert (ours.score, ours.signature) == (pytest.approx(theirs["score"]), theirs["signature"])
        assert ours.sentences == metric.score_sentences(segments, columns[0])


@given(st.lists(st.text("ab ä😀", max_size=14), min_size=1, max_size=5))
def test_the_chrf_matrix_is_sacrebleus(texts):
    expected = [[sacrebleu.sentence_chrf(text, [other]).score for other in texts] for text in texts]
    np.testing.assert_allclose(chrf.score_pairwise(segment(), texts), expected, atol=1e-9)


def test_quality_turns_an_error_rate_round():
    assert ter.normalize([10, 50]).tolist() == [-0.1, -0.5]


def test_aggregated_chrf_is_as_worked_by_hand_and_exact_for_one_reference():
    chrf, texts = METRICS["chrf"](), ["ab", "aa", "Das Haus", "das Haus da"]
    # Against half of each: "ab" matches 1.5 of 2 letters, and 0.5 of 1 pair.
    assert chrf.score_aggregated(segment(), texts[:2], np.array([0.5, 0.5]))[0] == pytest.approx(
        62.5
    )
    only_last = chrf.score_aggregated(segment(), texts, np.array([0, 0, 0, 1.0]))
    assert only_last == pytest.approx(chrf.score_pairwise(segment(), texts)[:, -1])
