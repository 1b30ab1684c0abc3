"""Each check runs one part of the product on the device, and holds it against the CPU."""

import json
import shutil
from functools import partial
from math import isfinite

import numpy as np
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from mtcore.core.segments import Segment
from mtcore.methods import METHODS
from mtcore.metrics import METRICS
from mtcore.metrics.base import SpanMetric
from mtcore.metrics.neural import NeuralMetric
from mtcore.runtime.hardware import CPU
from tests.support.shorthand import segment
from tests.support.texts import PAIRS

SPANS = {"reward": {"metric": "reference_spans"}}
# Each method, on a family with another kind of network.
TRAINING = {
    "sft": ("nllb", {}),
    "dpo_mbr": ("t5", {"samples": 4, "temperature": 1.5, "decode": "beam"}),
    "cpo": ("bloom", {}),
    "ppo": ("gemma4", SPANS),
    "reinforce": ("qwen3_5", SPANS),
    "grpo": ("gemma", SPANS | {"samples": 2, "gradient_checkpointing": True}),
}
NEURAL = ["comet", "cometkiwi", "xcomet", "xcomet_mqm", "bleurt", "metricx"]
SEGMENTS: list[Segment] = [segment(*pair) for pair in PAIRS[:6]]
TEXTS = [target for _, target in PAIRS[1:7]]


def method_equals_the_cpus(runs, device, method):
    family, options = TRAINING[method]
    if method == "sft":  # each device draws its own dropout
        options = {"model": _without_dropout(runs, family)}
    ours, cpu = (runs.training(on, method, family, **options).execute() for on in (device, CPU))
    _assert_trained(ours, runs.tiny(family))
    assert_close(ours.curve("grad_norm"), cpu.curve("grad_norm"), rtol=1e-2, atol=1e-4)
    assert_close(ours.weights, cpu.weights, rtol=1e-3, atol=1e-4)
    assert [r.score for r in ours.finished.results] == [r.score for r in cpu.finished.results]


def method_runs_with_defaults(runs, device, method):
    """In bf16, with the fused optimiser. Samples then differ from the CPU's."""
    family, options = TRAINING[method]
    defaults = {"precision": "auto", "optimizer": "adamw", "learning_rate": 1e-3}
    done = runs.training(device, method, family, **options | defaults).execute()
    _assert_trained(done, runs.tiny(family))
    assert f"engine:torch-{device.type}-" in done.finished.results[0].signature


def _assert_trained(done, base):
    before = load_file(f"{base}/model.safetensors")
    assert done.finished.summary.export_error is None, done.finished.summary.export_error
    assert len(done.curve("loss")) == done.run.spec.max_steps, done.finished.summary.verdict
    assert all(map(isfinite, done.curve("loss")))
    assert any(not torch.equal(before[name], weight) for name, weight in done.weights.items())


def _without_dropout(runs, family):
    folder = shutil.copytree(runs.tiny(family), runs.root / f"{family}-without-dropout")
    config = json.loads((folder / "config.json").read_text())
    config |= {name: 0.0 for name in config if "drop" in name}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def bf16_log_probabilities_are_close(runs, device, family):
    found = []
    for on, precision in ((device, "bf16"), (CPU, "fp32")):
        policy = runs.training(on, "cpo", family, precision=precision).run.policy
        targets = [[policy.family.target_ids(text)] for text in TEXTS]
        scored = policy.score_no_grad(SEGMENTS, targets)
        found.append(torch.cat([one.log_probs for [one] in scored]).cpu())
    assert (found[0] - found[1]).abs().mean() < 0.1, (found[0] - found[1]).abs().mean()


def mbr_decoding_equals_the_cpus(runs, device):
    options = {"model": runs.tiny("marian"), "precision": "fp32", "max_length": 12}
    options |= {"decode": {"strategy": "mbr", "samples": 3, "utility": "comet", "epsilon": 0.02}}
    options |= {"metric_options": {"comet": {"model": runs.tiny("comet")}}}
    ours, cpu = (runs.prepare(on, "translate", **options).execute() for on in (device, CPU))
    assert_close(*([row.score for row in one.finished.results] for one in (ours, cpu)))


def load_metric(runs, device, name, folder=None):
    field = METRICS[name].options_name
    options = {"metrics": [name], "metric_options": {field: {"model": folder or runs.tiny(field)}}}
    systems = {"A": str(runs.root / "test.tsv")}
    return runs.prepare(device, "score", systems=systems, **options)


def metric_equals_the_cpus(runs, device, name, folder=None):
    found = []
    for on in (device, CPU):
        done = load_metric(runs, on, name, folder).execute()
        metric = done.run.metrics[name]
        marked = metric.annotate(SEGMENTS, TEXTS) if isinstance(metric, SpanMetric) else []
        spans = [[(s.start, s.end, s.severity) for s in one.spans] for one in marked]
        scores = [*metric.score_sentences(SEGMENTS, TEXTS), done.finished.results[0].score]
        if metric.can_aggregate():
            scores += list(metric.score_aggregated(SEGMENTS[0], TEXTS, np.full(6, 1 / 6)))
        found.append((scores, spans, done.finished.results[0].signature))
    (ours, our_spans, signature), (cpu, cpu_spans, _) = found
    np.testing.assert_allclose(ours, cpu, atol=0.01 * METRICS[name].scale)
    assert our_spans == cpu_spans
    assert signature.endswith("|fp32" if device == CPU else f"|{METRICS[name].gpu_precision}")


def annotator_trains_and_marks_as_on_the_cpu(runs, device):
    options = {"model": runs.tiny("encoder"), "train": str(runs.root / "rated.jsonl"), "test": []}
    options |= {"max_steps": 2, "batch_size": 4}
    ours, cpu = (runs.prepare(on, "annotator", **options).execute() for on in (device, CPU))
    assert_close(ours.curve("span_loss")[0], cpu.curve("span_loss")[0], rtol=0.2, atol=0)
    for name in ("annotator", "annotator_mqm"):
        metric_equals_the_cpus(runs, device, name, str(ours.run.folder.model))


class _Stopped(BaseException):
    pass


def resumed_run_equals_an_unbroken_one(runs, device):
    options = SPANS | {"max_steps": 3, "checkpoint_seconds": 0, "optimizer": "adamw"}
    options |= {"learning_rate": 1e-4}
    whole, first, second = (runs.training(device, "ppo", "t5", **options) for _ in range(3))

    def stop_at_the_last_step(event):
        if event.type == "step" and event.step == 3:
            raise _Stopped

    first.run.reporter._emit = stop_at_the_last_step
    try:
        first.execute()
    except _Stopped:
        [second.run.checkpoints.resume_from] = first.run.checkpoints.all()
    whole.execute()
    second.execute()
    assert_close(second.curve("grad_norm"), whole.curve("grad_norm")[2:], rtol=1e-2, atol=0)
    # A GPU adds in no fixed order, and Adam magnifies that where a gradient is almost zero.
    assert_close(second.weights, whole.weights, rtol=0, atol=2e-4)


def lora_merges_into_the_unrounded_base(runs, device):
    options = {"tuning": "lora", "precision": "bf16"}
    done = runs.training(device, "sft", "translategemma", **options).execute()
    _assert_trained(done, runs.tiny("translategemma"))
    before = load_file(f"{runs.tiny('translategemma')}/model.safetensors")
    changed = {name for name, one in done.weights.items() if not torch.equal(before[name], one)}
    assert all("language_model" in name and "_proj" in name for name in changed), changed


def all_checks():
    assert {*TRAINING, "translate", "score", "annotator"} == set(METHODS)
    neural = {name for name, kind in METRICS.items() if issubclass(kind, NeuralMetric)}
    assert {*NEURAL, "annotator", "annotator_mqm"} == neural
    families = ["flan", "marian", "translategemma", "gpt2"]
    return {
        **{f"{m} in fp32": partial(method_equals_the_cpus, method=m) for m in TRAINING},
        **{f"{m} with defaults": partial(method_runs_with_defaults, method=m) for m in TRAINING},
        **{f"{f} in bf16": partial(bf16_log_probabilities_are_close, family=f) for f in families},
        "MBR decoding": mbr_decoding_equals_the_cpus,
        **{f"score by {name}": partial(metric_equals_the_cpus, name=name) for name in NEURAL},
        "annotator": annotator_trains_and_marks_as_on_the_cpu,
        "resume": resumed_run_equals_an_unbroken_one,
        "LoRA merge": lora_merges_into_the_unrounded_base,
    }
