import numpy as np
import pytest

from mtcore.core.segments import SEVERITY_MAPS, Annotation, Omission, Span
from mtcore.metrics import METRICS
from mtcore.training.data import TrainingData
from mtcore.training.reference_model import ReferenceModel
from mtcore.training.rl.rewards import RewardFunction
from mtcore.training.rl.rollouts import Rollouts
from mtcore.training.rl.token_rewards import add_length_omission, partial_scores, span_rewards
from tests.support.shorthand import T5_SMALL, segment
from tests.support.texts import TRAIN, tsv

GRADED = SEVERITY_MAPS["graded"]


def reward(run, segments, groups):
    function = RewardFunction(run, run.spec.reward, ReferenceModel(run).translate_greedily)
    rollouts = Rollouts(segments, groups)
    return function.compute(rollouts, function.find_error_spans(rollouts))


def rewards_of(policy, text, annotation, finished=True):
    ids = policy.family.target_ids(text)[: None if finished else -1]
    decoded = policy.decode_with_offsets(ids)
    rewards = span_rewards(decoded.text, decoded.offsets, finished, annotation, GRADED, 1)
    return list(
        zip(policy.family.tokenizer.convert_ids_to_tokens(ids), rewards.tolist(), strict=True)
    )


def test_every_piece_of_a_marked_word_gets_its_weight(load_test_policy):
    """The span starts at the space, and covers only part of the word."""
    rewards = rewards_of(
        load_test_policy(T5_SMALL), "Das Krankenhausbett, dort", Annotation((Span(3, 11, "major"),))
    )
    assert rewards == [
        ("▁Das", 8),
        ("▁Krankenhaus", 2),
        ("bett", 2),
        (",", 8),
        ("▁dort", 8),
        ("</s>", 8),
    ]


def test_without_spaces_only_the_marked_characters_are_penalised(load_test_policy):
    rewards = rewards_of(
        load_test_policy("gemma"), "我们去公园", Annotation((Span(3, 5, "critical"),))
    )
    assert rewards == [("我", 8), ("们", 8), ("去", 8), ("公", 1), ("园", 1), ("<end_of_turn>", 8)]


def test_an_omission_is_penalised_on_the_next_token(load_test_policy):
    annotation = Annotation(
        omissions=(Omission(3, "sehr schöne", "major"), Omission(8, "!", "minor"))
    )
    assert rewards_of(load_test_policy(T5_SMALL), "Das Haus", annotation) == [
        ("▁Das", 8),
        ("▁Haus", 8 - 2 * 6),
        ("</s>", 8 - 4),
    ]


def test_a_cut_off_sample_ends_on_a_critical_error(load_test_policy):
    assert rewards_of(load_test_policy(T5_SMALL), "Das Haus", Annotation(), finished=False) == [
        ("▁Das", 8),
        ("▁Haus", 1),
    ]


def test_a_sentence_that_t5_drops_is_shown_and_costs_reward(prepare):
    run = prepare("ppo", model=T5_SMALL, reward={"metric": "reference_spans"}).run
    source_segment = segment(
        "Sounds good. Where should we meet?", "Klingt gut. Wo sollen wir uns treffen?"
    )
    [dropped] = run.policy.search([source_segment], 4)
    whole = run.policy.hypothesis(run.policy.family.target_ids(source_segment.reference))
    rewards = reward(run, [source_segment, source_segment], [[dropped], [whole]])
    assert any(
        "gut" in omission.text or "treffen" in omission.text
        for omission in rewards.annotations[0].omissions
    )
    assert rewards.raw_per_token[0].min() < GRADED.critical
    assert rewards.per_token[0].sum() < 0 < rewards.per_token[1].sum()


@pytest.mark.parametrize(
    ("text", "word_count"), [("aa bb cc dd ee", 0), ("x" * 13, 0), ("aa bb", 3)]
)
def test_missing_words_of_a_short_rollout_are_penalised_on_the_end_token(text, word_count):
    """Against 5 words in 14 characters, `aa bb` lacks 9/14 of them: 3.2."""
    annotation = add_length_omission(Annotation(), text, "aa bb cc dd ee")
    ranges = [(0, len(text)), (len(text), len(text))]
    rewards = span_rewards(text, ranges, True, annotation, GRADED, 1.5)
    assert rewards.tolist() == [8, 8 + 1.5 * word_count * (2 - 8)]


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
def test_a_short_rollout_is_penalised_when_the_span_model_marks_no_omissions(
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
    short = run.policy.hypothesis(run.policy.family.target_ids("Wir"))
    rewards = reward(run, TrainingData(run, []).next(3), [[short]] * 3)
    severities = [{item.severity for item in row.omissions} for row in rewards.annotations]
    assert ["major" in row for row in severities] == [infer] * 3  # a lost number is critical


def test_partial_bleu_adds_up_to_the_sentences_bleu(load_test_policy):
    policy, bleu = load_test_policy(T5_SMALL), METRICS["bleu"]()
    source_segment, text = (
        segment("", "Wir sehen heute einen kleinen Vogel."),
        "Wir sehen heute einen Hund.",
    )
    rises = partial_scores(
        bleu,
        source_segment,
        text,
        policy.decode_with_offsets(policy.family.target_ids(text)).offsets,
    )
    assert rises.sum() == pytest.approx(bleu.score_sentences([source_segment], [text])[0])
    assert rises[:4].min() > 0


@pytest.fixture
def rewards_with(prepare):
    def compute(**options):
        run = prepare("ppo", reward=options).run
        perfect, wrong = (
            run.policy.family.target_ids(text)
            for text in ("Wir sehen einen Vogel.", "Wir sehen eine Tür.")
        )
        rollouts = list(map(run.policy.hypothesis, (perfect, wrong, perfect[:-1])))
        return reward(run, [segment("", "Wir sehen einen Vogel.")] * 3, [[r] for r in rollouts])

    return compute


@pytest.mark.parametrize("metric", ["chrf", "ter"])
def test_a_sentence_reward_is_on_the_last_token_and_lowest_when_cut_off(rewards_with, metric):
    per_token = rewards_with(level="sentence", metric=metric).per_token
    assert not any(row[:-1].any() for row in per_token)
    assert per_token[0][-1] > per_token[1][-1] > per_token[2][-1]


def test_token_rewards_are_standardised_unless_normalize_is_off(rewards_with):
    flat = np.concatenate(rewards_with(metric="reference_spans").per_token)
    assert (flat.mean(), flat.std()) == (pytest.approx(0), pytest.approx(1))
    assert set(rewards_with(metric="reference_spans", normalize=False).per_token[0]) == {8}


def test_a_mixed_reward_adds_a_weighted_sentence_bonus_to_the_same_token_rewards(rewards_with):
    mixed = rewards_with(metric="reference_spans", sentence_metric="chrf", sentence_weight=3)
    alone, sentence = (
        rewards_with(metric="reference_spans"),
        rewards_with(level="sentence", metric="chrf"),
    )
    np.testing.assert_allclose(np.concatenate(mixed.per_token), np.concatenate(alone.per_token))
    np.testing.assert_allclose(mixed.sentence_bonus, [3 * row[-1] for row in sentence.per_token])
    assert not alone.sentence_bonus.any()


def hypotheses(run, *texts):
    return [run.policy.hypothesis(run.policy.family.target_ids(text)) for text in texts]


def test_grpo_compares_an_added_sentence_reward_only_within_a_group(prepare):
    run = prepare("grpo", reward={"metric": "reference_spans", "sentence_metric": "chrf"}).run
    right, wrong = hypotheses(run, "Wir sehen einen Vogel.", "Tür")
    groups = [[right] * 4, [wrong] * 4, [right, wrong] * 2]
    rewards = reward(run, [segment("", right.text)] * 3, groups)
    assert rewards.sentence_bonus.tolist() == pytest.approx([0] * 8 + [0.25, -0.25] * 2)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("level", "metric"), [("sentence", "bleu"), ("sentence", "ter"), ("token", "bleu")]
)
def test_an_empty_rollout_ranks_last_when_all_have_the_same_score(
    prepare, level, metric, normalize
):
    run = prepare("ppo", reward={"level": level, "metric": metric, "normalize": normalize}).run
    groups = [[rollout] for rollout in hypotheses(run, "Tür", "Tür", "")]
    rewards = reward(run, [segment("", "Vogel")] * 3, groups)
    first, second, empty = (row.sum() for row in rewards.per_token)
    assert first == second > empty


@pytest.mark.parametrize(("penalize", "cost"), [(True, 1.5 * (8 - 2)), (False, 0)])
def test_a_word_left_untranslated_costs_a_missing_word_too(prepare, penalize, cost):
    options = {"metric": "reference_spans", "penalize_untranslated": penalize}
    run = prepare("ppo", model=T5_SMALL, reward=options).run
    texts = "Anna hat ein house.", "Anna hat ein Auto."
    groups = [[rollout] for rollout in hypotheses(run, *texts)]
    rewards = reward(run, [segment("Anna has a house.", "Anna hat ein Gebäude.")] * 2, groups)
    # The name, which has two tokens, is copied too, but it is correct.
    assert [row.tolist() for row in rewards.raw_per_token] == [
        [8, 8, 8, 8, 2 - cost, 8, 8],
        [8, 8, 8, 8, 2, 8, 8],
    ]


@pytest.mark.parametrize(("family", "omission_count"), [("gemma", 1), ("t5", 0)])
def test_only_decoder_only_models_pay_for_untranslated_words_by_default(
    prepare, family, omission_count
):
    run = prepare("ppo", family, reward={"metric": "reference_spans"}).run
    rollouts = hypotheses(run, "Wir sehen einen bird.")
    rewards = reward(run, [segment("We see a bird.", "Wir sehen einen Vogel.")], [rollouts])
    assert len(rewards.annotations[0].omissions) == omission_count


@pytest.mark.parametrize("options", [{"level": "sentence", "metric": "chrf"}, {"metric": "bleu"}])
def test_a_changed_number_costs_a_critical_error_in_any_reward(prepare, options):
    def total_reward(**run_options):
        run = prepare("ppo", reward=options | {"normalize": False}, **run_options).run
        rollout = run.policy.hypothesis(run.policy.family.target_ids("Wir sehen 7 Tische."))
        rewards = reward(run, [segment("We see 2 tables.", "Wir sehen 2 Tische.")], [[rollout]])
        return rewards.per_token[0].sum()

    scale = 100 if options["metric"] == "bleu" else 1
    assert total_reward(protect_text=False) - total_reward() == pytest.approx(0.4 * scale)
