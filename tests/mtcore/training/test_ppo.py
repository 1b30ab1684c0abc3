"""Whole PPO steps, against numbers worked by hand and against the model's own forward pass."""

import copy

import numpy as np
import pytest
import torch

from mtcore.core.segments import Hypothesis
from mtcore.policy.policy import Policy, TokenScores
from mtcore.training.data import TrainingData
from mtcore.training.rl import updates, value_head
from mtcore.training.rl.rewards import RewardFunction, Rewards
from mtcore.training.trainer import Trainer

A, B = 5, 6  # the only tokens of the two-token policy
VALUE_RATE = 1e-7


def trainer_for(launched):
    data = TrainingData(launched.run, [])
    data.held_out = []
    return Trainer(launched.run, data)


@pytest.fixture
def two_token_ppo(prepare, monkeypatch):
    """PPO on a policy with one weight θ, where p(A) = sigmoid(θ) and p(B) = 1 - p(A).

    θ starts at 0, and the reference model has p(A) = 0.25. The rollouts are always AA and BB, with
    a reward of 1 for A and 0 for B. The value head starts at 0.5. Everything else is the real code.
    """

    def train(**options):
        options |= {"ppo_epochs": 4, "gamma": 1, "gae_lambda": 0.5, "kl_weight": 0.5}
        options |= {"optimizer": "sgd", "learning_rate": 0.6, "schedule": "constant"}
        options |= {"batch_size": 2, "value_learning_rate": VALUE_RATE}
        launched = prepare("ppo", reward={"metric": "bleu"}, **options)
        policy, heads = launched.run.policy, []
        policy.model.requires_grad_(False).theta = theta = torch.nn.Parameter(torch.zeros(()))
        state_at_a = torch.tensor([1.0, -1]).repeat(policy.model.config.d_model // 2)

        def score(self, segments, targets, temperature=1, with_states=False):
            p_a = theta.sigmoid() if self is policy else torch.tensor(0.25)
            log_probs, hidden = {A: p_a.log(), B: (1 - p_a).log()}, {A: state_at_a, B: -state_at_a}
            return [
                [
                    TokenScores(
                        torch.stack([log_probs[token] for token in ids]),
                        torch.stack([hidden[token] for token in ids]),
                        torch.zeros(len(ids)),
                    )
                ]
                for [ids] in targets
            ]

        class ValueHeadAtHalf(value_head.ValueHead):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self._layer.bias.data.fill_(0.5)
                heads.append(self)

        rewards = Rewards([np.ones(2), np.zeros(2)], np.zeros(2), {})
        rollouts = [[Hypothesis((token, token), "", True)] for token in (A, B)]
        monkeypatch.setattr(Policy, "score", score)
        monkeypatch.setattr(Policy, "sample", lambda *_, **__: rollouts)
        monkeypatch.setattr(RewardFunction, "compute", lambda *_: rewards)
        monkeypatch.setattr(value_head, "ValueHead", ValueHeadAtHalf)
        trainer_for(launched).fit(launched.run.spec.fit)
        [values] = heads[0].predict([torch.stack([state_at_a, -state_at_a])])
        return launched, theta.item(), values

    return train


@pytest.mark.parametrize("micro_batches", [1, 2])
def test_four_epochs_move_the_policy_until_the_clip_stops_it(two_token_ppo, micro_batches):
    launched, theta, _ = two_token_ppo(max_steps=1, gradient_accumulation=micro_batches)
    [step] = launched.events_of("step")
    # KL per token: ln(0.5 / 0.25) = 0.6931 for A, and ln(0.5 / 0.75) = -0.4055 for B.
    assert step.values["kl"] == pytest.approx((2 * 0.6931 - 2 * 0.4055) / 2, abs=1e-3)
    # The penalty is subtracted: r = 1 - 0.3466 = 0.6534 for A, and 0 + 0.2027 for B.
    # With V = 0.5, the deltas are r and r - 0.5, and A_1 = δ_1 + 0.5 δ_2.
    advantages = np.array([0.7301, 0.1534, 0.0541, -0.2973])
    assert step.values["value_loss"] == pytest.approx((advantages**2).mean(), abs=1e-4)
    # Whitened, they are 1.5437 and -0.0181 for A, and -0.2871 and -1.2385 for B. The ratios are 2p
    # and 2(1 - p), so without the clip dL/dθ = -1.5256 p (1 - p).
    #   Epoch 1: p = 0.5, loss 0, and θ becomes 0.6 * 0.3814 = 0.2288.
    #   Epoch 2: p = 0.5570, ratios 1.114 and 0.886, loss -0.0869, and θ becomes 0.4547.
    #   Epochs 3 and 4: the ratios 1.224 and 0.776 are outside the range, and the loss is -0.1525.
    #   Only A's negative advantage still has a gradient, 0.0181 * 2p (1 - p) / 4 = 0.00215.
    assert theta == pytest.approx(0.4547 - 2 * 0.6 * 0.00215, abs=1e-4)
    assert step.values["clip_fraction"] == 0.5
    assert step.values["policy_loss"] == pytest.approx((-0.0869 - 2 * 0.1525) / 4, abs=1e-4)
    assert step.values["grad_norm"] == pytest.approx((0.3814 + 0.3764 + 0.0043) / 4, abs=1e-4)


def test_the_value_head_takes_one_step_towards_the_returns_in_each_epoch(two_token_ppo):
    launched, _, values = two_token_ppo(max_steps=1)
    # The returns are above V on average, and higher for A than for B. While the gradient is about
    # constant, each Adam step moves the bias and every weight by the learning rate.
    hidden_size = launched.run.policy.model.config.d_model
    moved = 4 * VALUE_RATE * 512 / hidden_size
    expected = [moved * (1 + hidden_size), moved * (1 - hidden_size)]
    assert values - 0.5 == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("target", "factor"),
    # The first step's KL is 0.2877. The error is clipped to 0.2, and a tenth of it is applied.
    [(None, 1), (0.1, 1.02), (1, 0.98), (0.25, 1 + (0.2877 / 0.25 - 1) / 10)],
)
def test_the_kl_weight_rises_above_the_target_and_falls_below_it(two_token_ppo, target, factor):
    launched, _, _ = two_token_ppo(max_steps=2, kl_target=target)
    assert launched.curve("kl_weight") == pytest.approx([0.5, 0.5 * factor], abs=1e-5)


@torch.no_grad()
def recomputed_log_probs(model, policy, rollouts, temperature):
    rows = []
    for segment, rollout in zip(rollouts.flat_segments, rollouts.hypotheses, strict=True):
        labels = torch.tensor([rollout.ids])
        logits = model(torch.tensor([policy.prompt(segment).ids]), labels=labels).logits
        rows.append((logits / temperature).log_softmax(-1).gather(2, labels[..., None]).flatten())
    return rows


@pytest.mark.parametrize("micro_batches", [1, 2])
def test_old_log_probs_are_those_of_the_model_that_sampled(prepare, monkeypatch, micro_batches):
    options = {"ppo_epochs": 4, "learning_rate": 3e-3, "gradient_accumulation": micro_batches}
    launched = prepare("ppo", reward={"metric": "reference_spans"}, max_steps=3, **options)
    policy, clipped_update, checked_steps = launched.run.policy, updates.clipped_update, []
    start_model = copy.deepcopy(policy.model)

    def update_and_check(trainer, rollouts, scores, *arguments, **keywords):
        expected = [
            recomputed_log_probs(model, policy, rollouts, 0.7)
            for model in (policy.model, start_model)
        ]
        stats = clipped_update(trainer, rollouts, scores, *arguments, **keywords)
        actual = [scores.old_log_probs, scores.reference_log_probs]  # after all four epochs
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
        checked_steps.append(trainer.step)
        return stats

    monkeypatch.setattr(updates, "clipped_update", update_and_check)
    trainer_for(launched).fit(launched.run.spec.fit)
    assert checked_steps == [1, 2, 3]
    assert launched.curve("clip_fraction")[0] > 0
    assert abs(launched.curve("kl")[-1]) > 0.01
