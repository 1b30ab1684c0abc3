"""How often the host waits for the simulated accelerator. Each wait leaves a real GPU idle."""

from functools import partial

import torch

from mtcore.training.data import TrainingData
from mtcore.training.trainer import Trainer
from tests.gpu.checks import SEGMENTS, SPANS, TEXTS, load_metric
from tests.gpu.simulated import counts


def _waits(work):
    before = counts.waits
    work()
    return counts.waits - before


def simulation_refuses_mixed_devices_and_counts_waits(runs, device):
    ones = torch.ones(3, device=device)
    for wrong in (lambda: ones + torch.ones(3), ones.numpy, lambda: torch.ones(3)[ones.long()]):
        try:
            wrong()
        except (RuntimeError, TypeError):
            continue
        raise AssertionError("an operation that CUDA refuses was allowed")
    reads = ones.sum().item, ones.cpu, lambda: ones[ones > 0], lambda: torch.ones(3).to(device)
    assert [_waits(read) for read in reads] == [1, 1, 1, 1]
    assert _waits(lambda: (ones * 2 + torch.tensor(1.0)).softmax(0)) == 0


def decoding_waits_once_a_token(runs, device, family):
    policy = runs.training(device, "cpo", family, precision="auto", max_length=3).run.policy
    assert _waits(lambda: policy.sample(SEGMENTS, 4, 1.0)) == 3
    assert _waits(lambda: policy.search(SEGMENTS, 4)) == 3


def step_waits_do_not_grow_with_the_batch(runs, device, method, most, **options):
    """Without sampling, whose waits are counted above."""
    found = []
    for size in (2, 8):
        settings = {"precision": "auto", "optimizer": "adamw", "batch_size": size, "max_steps": 3}
        run = runs.training(device, method, "t5", learning_rate=1e-4, **settings, **options).run
        trainer, marks = Trainer(run, TrainingData(run, [])), []

        def sample(*arguments, counted=trainer.policy.sample, **keywords):
            before, drawn = counts.waits, counted(*arguments, **keywords)
            counts.waits = before
            return drawn

        trainer.policy.sample = sample
        trainer.report = lambda _, marks=marks: marks.append(counts.waits)
        trainer.fit(run.spec.fit)
        found.append(marks[1] - marks[0])
    assert found[0] == found[1] <= most, found


def xcomet_waits_do_not_grow_with_the_text(runs, device):
    metric = load_metric(runs, device, "xcomet").run.metrics["xcomet"]
    metric.model  # noqa: B018
    short, long = (
        _waits(partial(metric.score_sentences, SEGMENTS, [text * times for text in TEXTS]))
        for times in (1, 5)
    )
    assert short == long <= 12, (short, long)


def all_checks():
    step = step_waits_do_not_grow_with_the_batch
    return {
        "the simulation": simulation_refuses_mixed_devices_and_counts_waits,
        **{
            f"waits in decoding {family}": partial(decoding_waits_once_a_token, family=family)
            for family in ("t5", "nllb", "gemma4")
        },
        "waits in an SFT step": partial(step, method="sft", most=2),
        "waits in a CPO step": partial(step, method="cpo", most=2),
        "waits in a DPO step": partial(step, method="dpo_mbr", most=3, temperature=1.5),
        "waits in a PPO step": partial(step, method="ppo", most=7, **SPANS),
        "waits in xCOMET": xcomet_waits_do_not_grow_with_the_text,
    }
