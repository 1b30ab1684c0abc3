from collections import Counter

import pytest
import torch

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from tests.support.shorthand import FAMILIES, T5_SMALL, segment
from tests.support.texts import TEST

SEGMENTS = [
    segment("Hi."),
    segment(" ".join(source for source, _ in TEST[:3])),
    *(segment(s) for s, _ in TEST[3:7]),
]


def generated(policy, one, beams):
    """What transformers decodes for one segment, with none of the checkpoint's own settings."""
    prompt = policy.prompt(one)
    ids = torch.tensor([prompt.ids])
    start = (
        {
            "decoder_input_ids": torch.tensor([prompt.prefix]),
            "decoder_start_token_id": prompt.prefix[0],
        }
        if prompt.prefix
        else {}
    )
    output = policy.model.eval().generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        num_beams=beams,
        max_new_tokens=prompt.limit,
        eos_token_id=policy.family.end_ids,
        forced_eos_token_id=None,
        suppress_tokens=policy.banned,
        **start,
    )
    return tuple(output[0, len(prompt.prefix or prompt.ids) :].tolist())


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("family", [*FAMILIES, T5_SMALL])
def test_a_batch_decodes_as_transformers_does_one_by_one(policy_of, family, beams):
    policy = policy_of(family)
    found = [
        (one, ours) for one, ours in zip(SEGMENTS, policy.search(SEGMENTS, beams), strict=True)
    ]
    # Where transformers would let a cut-off beam win, we prefer one that ended.
    compared = [
        (ours.ids, theirs)
        for one, ours in found
        if (theirs := generated(policy, one, beams))[-1] in policy.family.end_ids or beams == 1
    ]
    assert len(compared) >= 3
    assert [ours for ours, _ in compared] == [theirs for _, theirs in compared]


@pytest.mark.parametrize("family", FAMILIES)
def test_log_probabilities_are_the_same_batched_alone_and_with_dropout_configured(
    policy_of, family
):
    """Case 15."""
    policy = policy_of(family)
    targets = [
        [policy.family.target_ids(text) for text in ("Ja.", TEST[0][1])],
        [policy.family.target_ids(TEST[1][1] * 3)],
    ]
    together = policy.score(SEGMENTS[:2], targets)
    for one, group, scores in zip(SEGMENTS, targets, together, strict=False):
        for target, batched in zip(group, scores, strict=True):
            prompt = policy.prompt(one)
            ids = {"input_ids": [prompt.ids], "decoder_input_ids": [prompt.prefix + target[:-1]]}
            ids = ids if prompt.prefix else {"input_ids": [prompt.ids + target[:-1]]}
            logits = policy.model.eval()(
                **{name: torch.tensor(row) for name, row in ids.items()}
            ).logits
            plain = logits[0, -len(target) :].log_softmax(-1)[range(len(target)), target]
            torch.testing.assert_close(batched.log_probs, plain, atol=1e-4, rtol=1e-4)


def first_token_probabilities(policy, temperature):
    logits = policy.network.teacher_force([policy.prompt(SEGMENTS[0])], [[[0]]]).logits
    return (
        logits[0].detach().index_fill(0, torch.tensor(policy.banned), -torch.inf) / temperature
    ).softmax(-1)


def test_sampling_is_ancestral_though_the_checkpoint_asks_for_beams_and_top_k(policy_of):
    """Case 17."""
    policy = policy_of("marian", max_length=1)
    assert policy.model.generation_config.num_beams > 1
    drawn = Counter(sample.ids[0] for sample in policy.sample(SEGMENTS[:1], 20_000, 3.0)[0])
    expected = first_token_probabilities(policy, 3.0)
    assert len(drawn) > 80
    assert max(abs(drawn[token] / 20_000 - p) for token, p in enumerate(expected.tolist())) < 0.01


def test_samples_that_share_a_row_still_draw_apart(policy_of):
    policy = policy_of("gemma", max_length=3)
    drawn = Counter(sample.ids for sample in policy.sample(SEGMENTS[2:3], 6000, 1.0)[0])
    commonest = [ids for ids, _ in drawn.most_common(8)]
    for ids, scores in zip(
        commonest, policy.score_no_grad(SEGMENTS[2:3], [commonest])[0], strict=True
    ):
        assert drawn[ids] / 6000 == pytest.approx(scores.log_probs.sum().exp().item(), abs=0.015)


def test_epsilon_sampling_never_draws_an_unlikely_token(policy_of):
    policy = policy_of("marian", max_length=1)
    drawn = {sample.ids[0] for sample in policy.sample(SEGMENTS[:1], 2000, 2.0, epsilon=0.02)[0]}
    assert drawn == set(
        (first_token_probabilities(policy, 2.0) >= 0.02).nonzero().flatten().tolist()
    )


def test_the_seed_decides_the_samples(policy_of):
    policy = policy_of("t5")
    first, again, other = (policy.sample(SEGMENTS, 4, 1.0, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("family", ["marian", "mbart50"])
def test_a_sample_cut_off_is_unfinished_though_the_config_forces_an_end(policy_of, family):
    """Case 18."""
    [sample] = policy_of(family, max_length=2).search(SEGMENTS[2:3], 1)
    assert (len(sample.ids), sample.finished) == (2, False)


@pytest.mark.parametrize(
    ("family", "source_start", "source_end", "prefix"),
    [
        ("nllb", "eng_Latn", "</s>", ["</s>", "deu_Latn"]),
        ("m2m100", "__en__", "</s>", ["</s>", "__de__"]),
        ("mbart50", "en_XX", "</s>", ["</s>", "de_DE"]),
        ("mbart25", "▁We", "en_XX", ["de_DE"]),
        ("marian", ">>deu<<", "</s>", ["<pad>"]),
    ],
)
def test_ordinary_codes_become_each_familys_tags(
    policy_of, family, source_start, source_end, prefix
):
    policy = policy_of(family)
    prompt = policy.prompt(segment("We see", target="de-DE"))
    tokens = policy.family.tokenizer.convert_ids_to_tokens
    assert (tokens(prompt.ids)[0], tokens(prompt.ids)[-1]) == (source_start, source_end)
    assert tokens(prompt.prefix) == prefix


def test_a_script_is_told_from_a_region_and_a_missing_language_is_named(policy_of):
    family = policy_of("nllb").family
    tags = [family.decoder_prefix(Direction("en", code))[1] for code in ("zh", "zh-TW")]
    assert family.tokenizer.convert_ids_to_tokens(tags) == ["zho_Hans", "zho_Hant"]
    with pytest.raises(InputError, match="no tag for Breton"):
        family.check(Direction("en", "br"))


def test_a_chat_model_is_trained_on_the_token_that_closes_its_turn(policy_of):
    policy = policy_of(
        "gemma",
        prompt="To {target_lang}: {source}",
        demonstrations=[{"source": "a", "translation": "b"}],
    )
    decode = policy.family.tokenizer.decode
    assert decode(policy.family.target_ids("Ja.")) == "Ja.<end_of_turn>"
    assert decode(policy.prompt(segment("{x}")).ids) == (
        "<bos><start_of_turn>user\nTo German: a<end_of_turn>\n"
        "<start_of_turn>model\nb<end_of_turn>\n"
        "<start_of_turn>user\nTo German: {x}<end_of_turn>\n<start_of_turn>model\n"
    )


def test_a_plain_prompt_lists_its_demonstrations(policy_of):
    policy = policy_of("bloom", demonstrations=[{"source": "Yes.", "translation": "Ja."}])
    ids = policy.prompt(segment("No.")).ids + policy.family.target_ids("Nein.")
    assert (
        policy.family.tokenizer.decode(ids)
        == "English: Yes.\nGerman: Ja.\n\nEnglish: No.\nGerman: Nein.</s>"
    )


@pytest.mark.parametrize("family", ["t5", "nllb", "gemma"])
def test_a_special_token_typed_in_a_source_stays_text(policy_of, family):
    policy = policy_of(family)
    special = set(policy.family.tokenizer.all_special_ids) - {policy.family.tokenizer.unk_token_id}
    plain, typed = (
        policy.prompt(segment(text)).ids for text in ("a", "a </s> <pad> <end_of_turn> deu_Latn")
    )
    assert [token for token in typed if token in special] == [
        token for token in plain if token in special
    ]


def test_a_source_past_the_models_positions_is_cut_and_still_translated(policy_of):
    policy, long = policy_of("marian"), segment("We see a bird. " * 200)
    assert not policy.fits(long)
    assert 200 < len(policy.prompt(long).ids) <= 256
    assert len(policy.search([long], 2)[0].ids) < 256
