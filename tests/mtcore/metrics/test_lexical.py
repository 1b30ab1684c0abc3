"""BLEU, chrF and TER, checked against sacreBLEU."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics.lib_ter import translation_edit_rate

from mtcore.metrics import METRICS, ter_edits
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


@pytest.mark.parametrize(
    ("target", "text", "tokenizer"),
    [
        ("th", "พรุ่งนี้เราจะไปสวนสาธารณะ", "char"),
        ("km", "ថ្ងៃស្អែកយើងនឹងទៅសួនច្បារ", "char"),
        ("my", "မနက်ဖြန်ပန်းခြံသွားမယ်", "char"),
        ("lo", "ມື້ອື່ນພວກເຮົາຈະໄປສວນ", "char"),
        ("yue", "聽日我哋一齊去公園", "zh"),
        ("nan-Latn", "bîn-á-tsài guán beh khì kong-hn̂g", "13a"),
    ],
)
def test_one_wrong_letter_does_not_spoil_a_sentence_without_spaces(target, text, tokenizer):
    segments, texts = [segment("", text, target=target)], [text[:-1]]
    score = bleu.score_corpus(segments, texts)
    assert f"tok:{tokenizer}" in score.signature
    assert score.score == sacrebleu.corpus_bleu(texts, [[text]], tokenize=tokenizer).score > 60
    edit_rate = ter.score_corpus(segments, texts)
    assert 0 < edit_rate.score <= 20
    assert ("tok:char" in edit_rate.signature) == (tokenizer == "char")


def test_a_large_test_set_with_a_varying_number_of_references_scores_as_in_sacrebleu():
    texts = [target for _, target in PAIRS]
    first, second = texts[1:] + texts[:1], [*texts[:3], *[None] * (len(texts) - 3)]
    segments = [segment("", *filter(None, row)) for row in zip(first, second, strict=True)]
    scorer = sacrebleu.BLEU()
    actual = bleu.score_corpus(segments, texts)
    assert actual.score == scorer.corpus_score(texts, [first, second]).score
    assert actual.signature == str(scorer.get_signature())


def edited(rng, words, edit_count):
    """A copy in which some phrases are moved, deleted or repeated."""
    words = list(words)
    for _ in range(edit_count):
        start, length = rng.randrange(len(words)), rng.randint(1, 4)
        phrase = words[start : start + length]
        if rng.random() < 0.8 and len(words) > length:
            del words[start : start + length]
        if rng.random() < 0.8:
            target = max(start + rng.randint(-20, 20), 0)
            words[target:target] = phrase
    return words


@pytest.mark.parametrize("seed", range(16))
def test_the_fast_count_of_ter_edits_equals_sacrebleus(seed):
    rng = random.Random(seed)
    reference = rng.choices(list(map(str, range(rng.choice([8, 60, 500])))), k=rng.randint(1, 70))
    words = edited(rng, reference, rng.randint(0, 4))
    words = [words, words[:1], words[len(words) // 2 :], words + ["ja"] * 40][seed % 4]
    assert ter_edits.count_edits(words, reference) == translation_edit_rate(words, reference)[0]


def test_ter_of_a_long_segment_fills_few_rows_for_each_word(monkeypatch):
    rng = random.Random(0)
    reference = [f"w{rng.randrange(5000)}" for _ in range(1700)]
    words = reference[:900] + reference[903:920] + reference[900:903] + reference[920:-1]
    rows = []
    next_row = ter_edits._next_row
    monkeypatch.setattr(ter_edits, "_next_row", lambda *row: rows.append(1) or next_row(*row))
    [score] = ter.score_sentences([segment("", " ".join(reference))], [" ".join(words)])
    assert score == pytest.approx(100 * 2 / 1700)  # one shift and one deletion
    assert 1700 < len(rows) < 5 * 1700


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
