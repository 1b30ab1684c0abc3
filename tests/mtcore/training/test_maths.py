"""Losses, advantages and pairs, against numbers worked by hand."""

from math import log

import numpy as np
import pytest
from torch import tensor

from mtcore.methods.grpo import group_advantages
from mtcore.methods.reinforce import reinforce_advantages
from mtcore.metrics import METRICS
from mtcore.run.mbr import expected_utilities, rank
from mtcore.training import losses
from mtcore.training.preference.pairs import build_pairs, pair_ranks
from mtcore.training.rl.advantages import gae, whiten
from tests.support.shorthand import hypothesis, segment


def rows(*values):
    return [np.array(row, float) for row in values]


def assert_rows(actual, *expected):
    assert [row.tolist() for row in actual] == [pytest.approx(row, abs=1e-4) for row in expected]


def test_the_dpo_margin_and_loss():
    # Log-ratios of -10 - -11 and -14 - -12; 0.5 * 3 = 1.5; ln(1 + e^-1.5) = 0.20141.
    margin = losses.preference_margin(tensor([1.0, 0]), tensor([-2.0, 0]), beta=0.5)
    assert margin.tolist() == [1.5, 0]
    assert losses.preference_loss(margin).tolist() == pytest.approx([0.20141, 0.69315], abs=1e-5)


def test_the_clipped_loss_limits_gains_but_not_losses():
    log_ratio = tensor([log(1.5), log(1.5), log(0.5), log(0.5), log(1.1)])
    loss = losses.ppo_clip_loss(log_ratio, tensor([2.0, -2, 2, -2, 2]), clip_range=0.2)
    assert loss.tolist() == pytest.approx([-2.4, 3, -1, 1.6, -2.2])


def test_reinforce_loss_and_kl_estimate():
    assert losses.reinforce_loss(tensor([-2.0, -1]), tensor([0.5, -3])).tolist() == [1, -3]
    # Reference over policy is 2: 2 - ln 2 - 1.
    assert losses.kl_estimate(tensor([log(0.25)]), tensor([log(0.5)])).item() == pytest.approx(
        0.30685, abs=1e-5
    )


def test_gae():
    # Deltas: 1 + 0.9 - 0.5 = 1.4; 0 + 1.35 - 1 = 0.35; 2 - 1.5 = 0.5. They decay by 0.9 * 0.5.
    assert gae(*rows([1, 0, 2], [0.5, 1, 1.5]), gamma=0.9, gae_lambda=0.5) == pytest.approx(
        [1.65875, 0.575, 0.5]
    )


def test_reinforce_baselines_are_the_means_of_earlier_rewards():
    # Equation 4: the batch's mean, 5, for first tokens; then 8, and (8 + 2) / 2.
    assert_rows(reinforce_advantages(rows([8, 2, 8], [2]), "token"), [3, -6, 3], [-3])
    # Equation 2: totals 1, 3 and 8, against 4, 1 and 2.
    assert_rows(reinforce_advantages(rows([0, 1], [3], [8]), "sentence"), [-3, -3], [2], [6])


def test_grpo_advantages():
    assert_rows(group_advantages(rows([0, 1], [3]), "sentence", 1), [-1, -1], [1])
    # Mean 5 and deviation 3 make 1, -1 and -1, 1; each token adds half of the next.
    assert_rows(group_advantages(rows([8, 2], [2, 8]), "token", 0.5), [0.5, -1], [-0.5, 1])


def test_equal_rewards_are_whitened_to_zero():
    assert_rows(whiten(rows([8, 8], [8])), [0, 0], [0])


@pytest.mark.parametrize(
    ("strategy", "count", "ranks"),
    [
        ("bw", 8, [(1, 8)]),
        ("bmw", 8, [(1, 4), (4, 8)]),
        ("bmw", 5, [(1, 3), (3, 5)]),
        ("bmw", 2, [(1, 2)]),
        ("cp", 8, [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 7), (7, 8)]),
        ("cps", 8, [(1, 3), (3, 5), (5, 7)]),
        ("cps", 32, [(1, 9), (9, 17), (17, 25)]),
    ],
)
def test_pair_strategies(strategy, count, ranks):
    assert [(a + 1, b + 1) for a, b in pair_ranks(strategy, count)] == ranks


def test_mbr_compares_a_sample_with_itself_and_counts_duplicates():
    scores = expected_utilities(METRICS["chrf"](), segment(), ["aaa", "bbb", "aaa", "aaa"])
    assert scores == pytest.approx([75, 25, 75, 75])


def pairs_of(source, scored, strategy="cp"):
    samples = [hypothesis(text.rstrip("…"), not text.endswith("…")) for text, _ in scored]
    ranking = rank(source, samples, [score for _, score in scored])
    example = build_pairs(segment(source), ranking, pair_ranks(strategy, len(scored)))
    return [
        tuple(example.candidates[side].hypothesis.text for side in pair) for pair in example.pairs
    ]


def test_a_copy_of_the_source_is_never_chosen():
    scored = [("Good morning", 0.9), ("Guten Morgen", 0.5), ("Guten Tag", 0.4)]
    assert pairs_of("Good morning!", scored) == [
        ("Guten Morgen", "Guten Tag"),
        ("Guten Tag", "Good morning"),
    ]
    assert pairs_of("12:30", [("12:30", 0.9), ("13:20", 0.1)]) == [("12:30", "13:20")]


def test_a_copied_name_is_neither_chosen_nor_rejected():
    assert pairs_of("John Smith", [("John Smith", 0.9), ("Johann Schmidt", 0.1)]) == []


def test_empty_and_cut_off_samples_are_rejected_and_ties_give_no_pair():
    assert pairs_of("Yes", [("", 0.9), ("Ja", 0.5), ("Jo", 0.4)], "bw") == [("Ja", "")]
    assert pairs_of("Yes", [("Ja ja…", 0.9), ("Ja", 0.5)]) == [("Ja", "Ja ja")]
    assert pairs_of("Yes", [("Ja", 1.0)] * 8) == []
    assert pairs_of("Yes", [("Ja", 0.5), ("Jo", 0.5)]) == []
