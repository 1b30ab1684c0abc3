"""Token log-probabilities, compared with plain autograd."""

import torch

from mtcore.policy.log_probs import token_log_probs


def test_log_probabilities_entropy_and_gradient_match_plain_autograd():
    torch.manual_seed(0)
    logits = (3 * torch.randn(11, 2**17)).requires_grad_()  # large enough for three chunks
    rows = torch.tensor([0, 10, 3, 3, 3, 4, 7])
    token_ids = torch.tensor([5, 9, 1, 1, 2, 0, 77])
    log_probs, entropy = token_log_probs(logits, rows, token_ids, 0.7, with_entropy=True)
    distribution = torch.distributions.Categorical(logits=logits[rows] / 0.7)
    expected = distribution.log_prob(token_ids)
    torch.testing.assert_close(
        (log_probs, entropy), (expected, distribution.entropy()), atol=1e-3, rtol=1e-4
    )

    weights = torch.randn(7)
    gradient = torch.autograd.grad(log_probs @ weights, logits)
    expected_gradient = torch.autograd.grad(expected @ weights, logits)
    torch.testing.assert_close(gradient, expected_gradient, atol=1e-4, rtol=1e-3)
