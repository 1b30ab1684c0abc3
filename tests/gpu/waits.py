"""Counts the host's waits for the simulated accelerator. Each wait leaves a real GPU idle."""

from functools import partial

import torch

from mtcore.training.data import TrainingData
from mtcore.training.trainer import Trainer
from tests.gpu.checks import SEGMENTS, SPANS, TEXTS, prepare_scoring
from tests.gpu.simulated import counts


def _count_waits(operation):
    before = counts.waits
    operation()
    return counts.waits - before


def simulation_refuses_mixed_devices_and_counts_waits(runs, device):
    ones = torch.ones(3, device=device)
    for invalid_operation in (
        lambda: ones + torch.ones(3),
        ones.numpy,
        lambda: torch.ones(3)[ones.long()],
    ):
        try:
            invalid_operation()
        except (RuntimeError, TypeError):
            continue
        raise AssertionError("an operation that CUDA refuses was allowed")
    reads = ones.sum().item, ones.cpu, lambda: ones[ones > 0], lambda: torch.ones(3).to(device)
    assert [_count_waits(read) for read in reads] == [1, 1, 1, 1]
    assert _count_waits(lambda: (ones * 2 + torch.tensor(1.0)).softmax(0)) == 0


def decoding_waits_once_per_token(runs, device, family):
    policy = runs.prepare_training(device, "cpo", family, precision="auto", max_length=3).run.policy
    assert _count_waits(lambda: policy.sample(SEGMENTS, 4, 1.0)) == 3
    assert _count_waits(lambda: policy.search(SEGMENTS, 4)) == 3


def step_waits_do_not_grow_with_the_batch(runs, device, method, max_waits, **options):
    """Waits during sampling are excluded, because the previous check counts them."""
    waits_per_step = []
    for batch_size in (2, 8):
        settings = {"precision": "auto", "optimizer": "adamw", "max_steps": 3}
        settings |= {"batch_size": batch_size, "learning_rate": 1e-4}
        run = runs.prepare_training(device, method, "t5", **settings, **options).run
        trainer = Trainer(run, TrainingData(run, []))
        totals = []  # the count of waits at the end of each step

        def sample_uncounted(*arguments, sample=trainer.policy.sample, **keywords):
            before = counts.waits
            samples = sample(*arguments, **keywords)
            counts.waits = before
            return samples

        trainer.policy.sample = sample_uncounted
        trainer.report = lambda _, totals=totals: totals.append(counts.waits)
        trainer.fit(run.spec.fit)
        waits_per_step.append(totals[1] - totals[0])
    small_batch, large_batch = waits_per_step
    assert small_batch == large_batch <= max_waits, waits_per_step


def xcomet_waits_do_not_grow_with_the_text(runs, device):
    metric = prepare_scoring(runs, device, "xcomet").run.metrics["xcomet"]
    _ = metric.model  # load it now, so that loading is not counted
    short, long = (
        _count_waits(partial(metric.score_sentences, SEGMENTS, [text * times for text in TEXTS]))
        for times in (1, 5)
    )
    assert short == long <= 12, (short, long)


def all_checks():
    step = step_waits_do_not_grow_with_the_batch
    return {
        "the simulation": simulation_refuses_mixed_devices_and_counts_waits,
        **{
            f"waits in decoding {family}": partial(decoding_waits_once_per_token, family=family)
            for family in ("t5", "nllb", "gemma4")
        },
        "waits in an SFT step": partial(step, method="sft", max_waits=2),
        "waits in a CPO step": partial(step, method="cpo", max_waits=2),
        "waits in a DPO step": partial(step, method="dpo_mbr", max_waits=3, temperature=1.5),
        "waits in a PPO step": partial(step, method="ppo", max_waits=7, **SPANS),
        "waits in xCOMET": xcomet_waits_do_not_grow_with_the_text,
    }
