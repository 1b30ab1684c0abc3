"""Greedy search, beam search, sampling and scoring."""

from collections import Counter

import pytest
import torch

from tests.support.shorthand import FAMILIES, T5_SMALL, segment
from tests.support.texts import TEST

SEGMENTS = [
    segment("Hi."),
    segment(" ".join(source for source, _ in TEST[:3])),
    *(segment(source) for source, _ in TEST[3:7]),
]


def generate_with_transformers(policy, source_segment, num_beams):
    """The token ids that `generate` gives, with none of the checkpoint's own settings."""
    prompt = policy.prompt(source_segment)
    input_ids = torch.tensor([prompt.ids])
    decoder_options = {}
    if prompt.decoder_prefix:
        decoder_options["decoder_input_ids"] = torch.tensor([prompt.decoder_prefix])
        decoder_options["decoder_start_token_id"] = prompt.decoder_prefix[0]
    output = policy.model.eval().generate(
        input_ids=input_ids,
        attention_mask=torch.ones_like(input_ids),
        num_beams=num_beams,
        max_new_tokens=prompt.max_new_tokens,
        eos_token_id=policy.family.end_ids,
        forced_eos_token_id=None,
        suppress_tokens=policy.suppressed_ids,
        **decoder_options,
    )
    return tuple(output[0, len(prompt.decoder_input_ids) :].tolist())


@pytest.mark.parametrize("num_beams", [1, 4])
@pytest.mark.parametrize("family", [*FAMILIES, T5_SMALL])
def test_a_batch_decodes_as_transformers_does_one_by_one(load_test_policy, family, num_beams):
    policy = load_test_policy(family)
    actual, expected = [], []
    for source_segment, hypothesis in zip(
        SEGMENTS, policy.search(SEGMENTS, num_beams), strict=True
    ):
        expected_ids = generate_with_transformers(policy, source_segment, num_beams)
        # transformers can return a beam that was cut off, whereas we prefer a finished beam.
        if expected_ids[-1] in policy.family.end_ids or num_beams == 1:
            actual.append(hypothesis.ids)
            expected.append(expected_ids)
    assert len(actual) >= 3
    assert actual == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_log_probabilities_are_the_same_batched_alone_and_with_dropout_configured(
    load_test_policy, family
):
    policy = load_test_policy(family)
    targets = [
        [policy.family.target_ids(text) for text in ("Ja.", TEST[0][1])],
        [policy.family.target_ids(TEST[1][1] * 3)],
    ]
    batch_scores = policy.score(SEGMENTS[:2], targets)
    for source_segment, group, group_scores in zip(
        SEGMENTS[:2], targets, batch_scores, strict=True
    ):
        prompt = policy.prompt(source_segment)
        for target, scores in zip(group, group_scores, strict=True):
            decoder_ids = torch.tensor([prompt.decoder_input_ids + target[:-1]])
            inputs = {"input_ids": decoder_ids}
            if prompt.decoder_prefix:
                inputs = {"input_ids": torch.tensor([prompt.ids]), "decoder_input_ids": decoder_ids}
            logits = policy.model.eval()(**inputs).logits
            expected = logits[0, -len(target) :].log_softmax(-1)[range(len(target)), target]
            torch.testing.assert_close(scores.log_probs, expected, atol=1e-4, rtol=1e-4)


def first_token_probabilities(policy, temperature):
    [logits] = policy.network.teacher_force([policy.prompt(SEGMENTS[0])], [[[0]]]).logits.detach()
    logits = logits.index_fill(0, torch.tensor(policy.suppressed_ids), -torch.inf)
    return (logits / temperature).softmax(-1)


def test_sampling_is_ancestral_even_if_the_checkpoint_asks_for_beams_and_top_k(load_test_policy):
    policy = load_test_policy("marian", max_length=1)
    assert policy.model.generation_config.num_beams > 1
    counts = Counter(sample.ids[0] for sample in policy.sample(SEGMENTS[:1], 20_000, 3.0)[0])
    expected = first_token_probabilities(policy, 3.0)
    assert len(counts) > 80
    assert max(abs(counts[token] / 20_000 - p) for token, p in enumerate(expected.tolist())) < 0.01


def test_samples_that_share_a_row_are_still_independent(load_test_policy):
    policy = load_test_policy("gemma", max_length=3)
    counts = Counter(sample.ids for sample in policy.sample(SEGMENTS[2:3], 6000, 1.0)[0])
    most_common = [ids for ids, _ in counts.most_common(8)]
    for ids, scores in zip(
        most_common, policy.score_no_grad(SEGMENTS[2:3], [most_common])[0], strict=True
    ):
        assert counts[ids] / 6000 == pytest.approx(scores.log_probs.sum().exp().item(), abs=0.015)


def test_epsilon_sampling_never_selects_an_unlikely_token(load_test_policy):
    policy = load_test_policy("marian", max_length=1)
    sampled_ids = {
        sample.ids[0] for sample in policy.sample(SEGMENTS[:1], 2000, 2.0, epsilon=0.02)[0]
    }
    assert sampled_ids == set(
        (first_token_probabilities(policy, 2.0) >= 0.02).nonzero().flatten().tolist()
    )


def test_the_seed_decides_the_samples(load_test_policy):
    policy = load_test_policy("t5")
    first, same_seed, other_seed = (
        policy.sample(SEGMENTS, 4, 1.0, seed=seed) for seed in (1, 1, 2)
    )
    assert first == same_seed != other_seed


@pytest.mark.parametrize("family", ["marian", "mbart50"])
def test_a_truncated_sample_is_unfinished_even_if_the_config_forces_an_end(
    load_test_policy, family
):
    [sample] = load_test_policy(family, max_length=2).search(SEGMENTS[2:3], 1)
    assert (len(sample.ids), sample.finished) == (2, False)


def test_a_source_longer_than_the_model_allows_is_truncated_and_translated(load_test_policy):
    policy = load_test_policy("marian")
    long_segment = segment("We see a bird. " * 200)
    assert not policy.fits(long_segment)
    assert 200 < len(policy.prompt(long_segment).ids) <= 256
    assert len(policy.search([long_segment], 2)[0].ids) < 256
