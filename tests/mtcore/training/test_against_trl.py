"""Our losses beside TRL's, on the same models and text, where TRL is known to be exact."""

import copy

import pytest
import torch
from datasets import Dataset
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer
from trl.experimental.cpo import CPOConfig, CPOTrainer

from mtcore.run.mbr import Candidate
from mtcore.training.data import TrainingData
from mtcore.training.preference.log_probs import sentence_log_probs
from mtcore.training.preference.pairs import PreferenceExample
from mtcore.training.preference.updates import cpo_update, dpo_update
from mtcore.training.supervised import sft_update
from mtcore.training.trainer import Trainer
from tests.support.shorthand import segment
from tests.support.texts import PAIRS

ROWS = [(PAIRS[i][0], PAIRS[i][1], PAIRS[i + 17][1]) for i in (0, 8, 33)]


@pytest.fixture
def trainer_of(prepare):
    def build(family):
        run = prepare("dpo_mbr", family).run
        return Trainer(run, TrainingData(run, []))

    return build


def examples(policy):
    def candidate(text):
        return Candidate(policy.hypothesis(policy.family.target_ids(text)), 0, False)

    return [
        PreferenceExample(segment(source), list(map(candidate, sides)), [(0, 1)])
        for source, *sides in ROWS
    ]


def trl_loss(kind, config, policy, tmp_path, columns, reference=None, **options):
    space = "" if policy.network.has_encoder else " "
    rows = [
        {"prompt": policy.family.render(source, segment().direction)}
        | {name: space + text for name, text in zip(columns, sides, strict=False)}
        for source, *sides in ROWS
    ]
    settings = config(
        tmp_path,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        report_to=[],
        per_device_eval_batch_size=len(rows),
        **options,
    )
    data = Dataset.from_list(rows)
    trainer = kind(
        model=copy.deepcopy(policy.model),
        args=settings,
        train_dataset=data,
        eval_dataset=data,
        processing_class=policy.family.tokenizer,
        **({"ref_model": reference} if reference else {}),
    )
    return trainer.evaluate()["eval_loss"]


def test_the_dpo_loss_equals_trls(trainer_of, tmp_path):
    trainer = trainer_of("gpt2")
    policy, pairs = trainer.policy, examples(trainer.policy)
    reference, batch = (
        copy.deepcopy(policy.model),
        list(zip(pairs, sentence_log_probs(policy, pairs), strict=True)),
    )
    with torch.no_grad():
        for weight in policy.model.parameters():
            weight += 0.03 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    theirs = trl_loss(
        DPOTrainer, DPOConfig, policy, tmp_path, ["chosen", "rejected"], reference, beta=0.7
    )
    assert abs(theirs - 0.6931) > 0.01
    assert dpo_update(trainer, batch, 0.7)["loss"] == pytest.approx(theirs, abs=1e-4)


def test_the_sft_loss_equals_trls(trainer_of, tmp_path):
    trainer = trainer_of("gpt2")
    theirs = trl_loss(SFTTrainer, SFTConfig, trainer.policy, tmp_path, ["completion"])
    batch = [(example.segment, example.targets[0]) for example in examples(trainer.policy)]
    assert sft_update(trainer, batch)["loss"] == pytest.approx(theirs, abs=1e-4)


def test_the_cpo_loss_equals_trls(trainer_of, tmp_path):
    trainer = trainer_of("t5")
    theirs = trl_loss(
        CPOTrainer,
        CPOConfig,
        trainer.policy,
        tmp_path,
        ["chosen", "rejected"],
        beta=0.1,
        max_completion_length=64,
    )
    assert cpo_update(trainer, examples(trainer.policy), 0.1, 1)["loss"] == pytest.approx(
        theirs, abs=1e-4
    )
