import numpy as np
import pytest

from mtcore.core.segments import SEVERITY_MAPS, Annotation, Omission, Span
from mtcore.metrics import METRICS
from mtcore.training.data import TrainingData
from mtcore.training.rl.rewards import reward
from mtcore.training.rl.rollouts import Collector
from mtcore.training.rl.token_rewards import add_length_omission, partial_scores, span_rewards
from mtcore.training.trainer import Trainer
from tests.support.shorthand import T5_SMALL, segment
from tests.support.texts import TRAIN, tsv

GRADED = SEVERITY_MAPS["graded"]


def rewards_of(policy, text, annotation, finished=True):
    ids = policy.family.target_ids(text)[: None if finished else -1]
    spelled = policy.decode_with_offsets(ids)
    rewards = span_rewards(spelled.text, spelled.offsets, finished, annotation, GRADED, 1)
    return list(
        zip(policy.family.tokenizer.convert_ids_to_tokens(ids), rewards.tolist(), strict=True)
    )


def test_every_piece_of_a_marked_word_gets_its_weight(policy_of):
    """Cases 1 and 2: the span starts at the space, and covers only part of the word."""
    found = rewards_of(
        policy_of(T5_SMALL), "Das Krankenhausbett, dort", Annotation((Span(3, 11, "major"),))
    )
    assert found == [
        ("▁Das", 8),
        ("▁Krankenhaus", 2),
        ("bett", 2),
        (",", 8),
        ("▁dort", 8),
        ("</s>", 8),
    ]


def test_without_spaces_only_the_marked_characters_are_penalised(policy_of):
    found = rewards_of(policy_of("gemma"), "我们去公园", Annotation((Span(3, 5, "critical"),)))
    assert found == [("我", 8), ("们", 8), ("去", 8), ("公", 1), ("园", 1), ("<end_of_turn>", 8)]


def test_the_token_written_in_an_omissions_place_pays_for_it(policy_of):
    annotation = Annotation(
        omissions=(Omission(3, "sehr schöne", "major"), Omission(8, "!", "minor"))
    )
    assert rewards_of(policy_of(T5_SMALL), "Das Haus", annotation) == [
        ("▁Das", 8),
        ("▁Haus", 8 - 2 * 6),
        ("</s>", 8 - 4),
    ]


def test_a_cut_off_sample_ends_on_a_critical_error(policy_of):
    """Case 18."""
    assert rewards_of(policy_of(T5_SMALL), "Das Haus", Annotation(), finished=False) == [
        ("▁Das", 8),
        ("▁Haus", 1),
    ]


def test_a_sentence_that_t5_drops_is_shown_and_costs_reward(prepare):
    """Case 19."""
    run = prepare("ppo", model=T5_SMALL, reward={"metric": "reference_spans"}).run
    one = segment("Sounds good. Where should we meet?", "Klingt gut. Wo sollen wir uns treffen?")
    [dropped] = run.policy.search([one], 4)
    whole = run.policy.hypothesis(run.policy.family.target_ids(one.reference))
    found = reward(run, run.spec.reward, [one, one], [dropped, whole])
    assert any(
        "gut" in lost.text or "treffen" in lost.text for lost in found.annotations[0].omissions
    )
    assert found.tokens[0].min() < GRADED.critical
    assert found.shaped[0].sum() < 0 < found.shaped[1].sum()


@pytest.mark.parametrize(("text", "lost"), [("aa bb cc dd ee", 0), ("x" * 13, 0), ("aa bb", 3)])
def test_a_shortfall_in_length_costs_the_end_token_as_missing_words(text, lost):
    """Against 5 words in 14 characters, `aa bb` lacks 9/14 of them: 3.2."""
    annotation = add_length_omission(Annotation(), text, "aa bb cc dd ee")
    ranges = [(0, len(text)), (len(text), len(text))]
    rewards = span_rewards(text, ranges, True, annotation, GRADED, 1.5)
    assert rewards.tolist() == [8, 8 + 1.5 * lost * (2 - 8)]


@pytest.mark.parametrize(
    ("references", "infer", "options"),
    [
        (True, True, {}),
        (True, False, {}),
        (False, True, {}),
        (False, True, {"tuning": "lora"}),
        (False, True, {"half_reference": True}),
    ],
)
def test_a_span_model_does_not_let_a_rollout_say_less(
    prepare, tiny, write, references, infer, options
):
    columns = tsv(TRAIN) if references else tsv([pair[:1] for pair in TRAIN], "en")
    launched = prepare(
        "ppo",
        train=write("own.tsv", columns),
        reward={"metric": "xcomet", "infer_omissions": infer},
        metric_options={"xcomet": {"model": str(tiny("xcomet"))}},
        **options,
    )
    run = launched.run
    trainer = Trainer(run, TrainingData(run, []))
    brief = run.policy.hypothesis(run.policy.family.target_ids("Wir"))
    sample = run.policy.sample  # under LoRA, the reference decodes greedily through it too
    run.policy.sample = lambda segments, count, temperature, **more: (
        [[brief]] * len(segments) if temperature else sample(segments, count, 0, **more)
    )
    Collector(trainer, run.spec).collect()
    [shown] = launched.of("samples")
    assert [bool(one.annotation.omissions) for one in shown.samples] == [infer] * 3


def test_partial_bleu_adds_up_to_the_sentences_bleu(policy_of):
    policy, bleu = policy_of(T5_SMALL), METRICS["bleu"]()
    one, text = segment("", "Wir sehen heute einen kleinen Vogel."), "Wir sehen heute einen Hund."
    rises = partial_scores(
        bleu, one, text, policy.decode_with_offsets(policy.family.target_ids(text)).offsets
    )
    assert rises.sum() == pytest.approx(bleu.score_sentences([one], [text])[0])
    assert rises[:4].min() > 0


@pytest.fixture
def three(prepare):
    def rewarded(**options):
        run = prepare("ppo", reward=options).run
        perfect, wrong = (
            run.policy.family.target_ids(text)
            for text in ("Wir sehen einen Vogel.", "Wir sehen eine Tür.")
        )
        rollouts = list(map(run.policy.hypothesis, (perfect, wrong, perfect[:-1])))
        return reward(run, run.spec.reward, [segment("", "Wir sehen einen Vogel.")] * 3, rollouts)

    return rewarded


@pytest.mark.parametrize("metric", ["chrf", "ter"])
def test_a_sentence_reward_is_on_the_last_token_and_least_when_cut_off(three, metric):
    """Case 18."""
    shaped = three(level="sentence", metric=metric).shaped
    assert not any(row[:-1].any() for row in shaped)
    assert shaped[0][-1] > shaped[1][-1] > shaped[2][-1]


def test_token_rewards_are_standardised_unless_asked_for_raw(three):
    flat = np.concatenate(three(metric="reference_spans").shaped)
    assert (flat.mean(), flat.std()) == (pytest.approx(0), pytest.approx(1))
    assert set(three(metric="reference_spans", normalize=False).shaped[0]) == {8}


def test_a_mixed_reward_adds_a_weighted_sentence_bonus_to_the_same_token_rewards(three):
    mixed = three(metric="reference_spans", sentence_metric="chrf", sentence_weight=3)
    alone, sentence = three(metric="reference_spans"), three(level="sentence", metric="chrf")
    np.testing.assert_allclose(np.concatenate(mixed.shaped), np.concatenate(alone.shaped))
    np.testing.assert_allclose(mixed.bonus, [3 * row[-1] for row in sentence.shaped])
    assert not alone.bonus.any()
