"""Our side of each row."""

import json
import time
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from mtcore.cli import main as command
from mtcore.config.local_resolver import LocalResolver
from mtcore.config.pins import pin
from mtcore.core.languages import Direction
from mtcore.core.segments import Hypothesis, Segment
from mtcore.methods import parse_spec
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.context import RunContext
from mtcore.run.mbr import expected_utilities, rank
from mtcore.runtime.cache import Cache
from mtcore.training.preference.pairs import build_pairs, pair_ranks
from tests.benchmarks.speed import workload as w

EN_DE = Direction("en", "de")
SPEC = {"model": w.T5, "source_lang": "en", "target_lang": "de", "max_length": w.MAX_TOKENS}
SPEC |= {"split_sentences": False, "protect_text": False}  # the peers get whole segments too
LM = {
    "model": w.LM,
    "max_length": w.LM_TOKENS,
    "demonstrations": [{"source": a, "translation": b} for a, b in w.SHOTS],
}


def segments(rows):
    return [Segment(row["source"], (row["reference"],), EN_DE) for row in rows]


def write_data(rows):
    path = Path(mkdtemp(dir="scratch"), "data.jsonl")
    path.write_text(
        "".join(json.dumps({"en": r["source"], "de": r["reference"]}) + "\n" for r in rows)
    )
    return str(path)


def prepare_run(**options):
    spec, folder = parse_spec(SPEC | options), Path(mkdtemp(dir="scratch"))
    cache, reporter = Cache(folder / "cache"), Reporter(lambda event: None)
    return RunContext.create(
        spec, pin(spec, LocalResolver(cache, reporter)), RunFolder(folder), cache, reporter
    )


def trainer_for(rows, **options):
    from mtcore.policy.loading import uses_bf16
    from mtcore.training.data import TrainingData
    from mtcore.training.trainer import Trainer

    run = prepare_run(train=write_data(rows), **options)
    run.policy.network.bf16 = uses_bf16(run.spec, training=True)
    training = TrainingData(run, [])
    training.held_out = []  # the peers have no guard; the whole job's row counts ours
    return Trainer(run, training)


def count_flops(policy, sources, outputs):
    """Operations in linear layers, for one pass over each source and each distinct prefix."""
    model = policy.model
    encoder = (
        sum(p.numel() for p in model.encoder.block.parameters())
        if policy.network.has_encoder
        else 0
    )
    decoder = model.num_parameters() - encoder
    read = sum(len(policy.prompt(item).ids) for item in sources)
    written = sum(
        len({tuple(ids[: i + 1]) for ids in group for i in range(len(ids))}) for group in outputs
    )
    return 2 * (read * (encoder or decoder) + written * decoder)


def sample(row, count, name, **options):
    rows = w.rows(name, row)
    policy = trainer_for(rows, method="dpo_mbr", **options).policy

    def work():
        outputs = policy.sample(segments(rows), count, w.TEMPERATURE)
        ids = [[item.ids for item in group] for group in outputs]
        tokens = sum(len(item) for group in ids for item in group)
        return {
            "tokens": tokens,
            "flops": count_flops(policy, segments(rows), ids),
            "half": policy.network.bf16,
        }

    return work


def beam(name):
    rows = w.rows(name, "beam")
    policy = prepare_run(method="translate", test=[write_data(rows)]).policy

    def work():
        outputs = [[item.ids] for item in policy.search(segments(rows), 4)]
        flops = count_flops(policy, segments(rows), outputs * 4)
        return {"flops": flops, "tokens": sum(len(ids) for [ids] in outputs), "half": False}

    return work


def with_metric(metric, rows):
    options = {} if metric == "chrf" else {metric: {"model": str(Path(metric).resolve())}}
    run = prepare_run(
        method="translate", test=[write_data(rows)], metrics=[metric], metric_options=options
    )
    run.metrics.load_all(run.reporter)
    return run.metrics[metric]


def mbr_utility(metric, count, name):
    rows = w.rows(name, metric)
    utility = with_metric(metric, rows)

    def work():
        outputs = [
            expected_utilities(utility, segment, row["samples"][:count])
            for segment, row in zip(segments(rows), rows, strict=True)
        ]
        return {"check": sum(map(max, outputs)) / len(outputs)}

    return work


def xcomet(name):
    rows = w.rows(name, "xcomet")
    metric, batches = (
        with_metric("xcomet", rows),
        [rows[i : i + 16] for i in range(0, len(rows), 16)],
    )
    return lambda: [metric.annotate(segments(b), [r["samples"][0] for r in b]) for b in batches]


def bmw_example(segment, texts, ids_of):
    from mtcore.metrics.chrf import Chrf

    hypotheses = [Hypothesis(tuple(ids_of(text)), text, True) for text in texts]
    ranking = rank(segment.source, hypotheses, expected_utilities(Chrf(), segment, texts))
    return build_pairs(segment, ranking, pair_ranks("bmw", len(texts)))


def dpo(row, name, **options):
    from mtcore.training.preference.log_probs import sentence_log_probs
    from mtcore.training.preference.updates import dpo_update

    rows = w.rows(name, row)
    trainer = trainer_for(rows, method="dpo_mbr", **options)
    policy = trainer.policy
    examples = [
        bmw_example(segment, item["samples"][:8], policy.family.target_ids)
        for segment, item in zip(segments(rows), rows, strict=True)
    ]
    examples = [example for example in examples if example.pairs]

    def work():
        for start in range(0, len(examples), 8):
            batch = examples[start : start + 8]
            dpo_update(
                trainer, list(zip(batch, sentence_log_probs(policy, batch), strict=True)), 0.7
            )
        flops = count_flops(policy, [e.segment for e in examples], [e.targets for e in examples])
        return {"flops": 4 * flops, "half": policy.network.bf16}

    return work


def ppo(name):
    rows, reward = w.rows(name, "ppo"), {"level": "sentence", "metric": "chrf"}
    trainer = trainer_for(
        rows,
        method="ppo",
        reward=reward,
        max_steps=len(rows) // 16,
        learning_rate=1e-5,
        guard={"every": 1000},
    )

    def work():
        ends = []
        trainer.report = lambda values: ends.append(time.perf_counter())
        trainer.run.spec.fit(trainer)
        policy, sources = trainer.policy, segments(rows)
        typical = [[policy.family.target_ids(row["reference"])] for row in rows]
        flops = 5 * count_flops(policy, sources, typical) / len(ends)
        return {"flops": flops, "half": policy.network.bf16, "seconds": w.step_seconds(ends)}

    return work


def whole_command(**options):
    folder = Path(mkdtemp(dir="scratch"))
    (folder / "spec.json").write_text(json.dumps(SPEC | options))

    def work():
        assert not command.main(["run", str(folder / "spec.json"), "--out", str(folder / "out")])
        results = json.loads((folder / "out" / "results.json").read_text())
        return {"check": results[-1]["score"]}

    return work


def mbr(name):
    return whole_command(method="translate", test=[write_data(w.rows(name, "mbr"))], decode="mbr")


def job(name):
    rows = w.rows(name, "job")
    return whole_command(
        method="dpo_mbr",
        train=write_data(rows),
        test=[write_data(w.job_test(name))],
        max_steps=len(rows) // 8,
    )


ROWS = {
    "sample8": partial(sample, "sample8", 8),
    "sample32": partial(sample, "sample32", 32),
    "sample_lm": partial(sample, "sample_lm", 8, **LM),
    "beam": beam,
    "chrf": partial(mbr_utility, "chrf", 32),
    "mbr": mbr,
    "comet": partial(mbr_utility, "comet", 8),
    "bleurt": partial(mbr_utility, "bleurt", 8),
    "xcomet": xcomet,
    "dpo": partial(dpo, "dpo"),
    "dpo_lm": partial(dpo, "dpo_lm", **LM),
    "ppo": ppo,
    "job": job,
}

if __name__ == "__main__":
    w.main(ROWS)
