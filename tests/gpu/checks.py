"""Each check runs one feature on the device, and compares the result with that of the CPU."""

import json
import shutil
from functools import partial
from math import isfinite
from pathlib import Path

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
from tests.support.texts import PAIRS, tsv

SPANS = {"reward": {"metric": "reference_spans"}}
# Method: (model family, options). Each method is checked with a different architecture.
TRAINING_METHODS = {
    "sft": ("nllb", {}),
    "dpo_mbr": ("t5", {"samples": 4, "temperature": 1.5, "decode": "beam"}),
    "cpo": ("bloom", {}),
    "ppo": ("gemma4", SPANS),
    "reinforce": ("qwen3_5", SPANS),
    "grpo": ("gemma", SPANS | {"samples": 2, "gradient_checkpointing": True}),
}
NEURAL_METRICS = ["comet", "cometkiwi", "xcomet", "xcomet_mqm", "bleurt", "metricx"]
SEGMENTS: list[Segment] = [segment(*pair) for pair in PAIRS[:6]]
TEXTS = [target for _, target in PAIRS[1:7]]


def training_matches_the_cpu(runs, device, method):
    family, options = TRAINING_METHODS[method]
    if method == "sft":  # dropout masks differ between devices
        options = {"model": _without_dropout(runs, family)}
    on_device, on_cpu = (
        runs.prepare_training(run_device, method, family, **options).execute()
        for run_device in (device, CPU)
    )
    _assert_trained(on_device, runs.tiny(family))
    assert_close(on_device.curve("grad_norm"), on_cpu.curve("grad_norm"), rtol=1e-2, atol=1e-4)
    assert_close(on_device.weights, on_cpu.weights, rtol=1e-3, atol=1e-4)
    assert on_device.scores == on_cpu.scores


def training_runs_with_defaults(runs, device, method):
    """The defaults are bf16 and the fused optimiser, so the samples differ from the CPU's."""
    family, options = TRAINING_METHODS[method]
    defaults = {"precision": "auto", "optimizer": "adamw", "learning_rate": 1e-3}
    completed = runs.prepare_training(device, method, family, **options | defaults).execute()
    _assert_trained(completed, runs.tiny(family))
    assert f"engine:torch-{device.type}-" in completed.finished.results[0].signature


def _assert_trained(completed, base_folder):
    base_weights = load_file(f"{base_folder}/model.safetensors")
    assert completed.finished.summary.export_error is None, completed.finished.summary.export_error
    assert len(completed.curve("loss")) == completed.run.spec.max_steps, (
        completed.finished.summary.verdict
    )
    assert all(map(isfinite, completed.curve("loss")))
    assert any(
        not torch.equal(base_weights[name], weight) for name, weight in completed.weights.items()
    )


def _without_dropout(runs, family):
    folder = shutil.copytree(runs.tiny(family), runs.root / f"{family}-without-dropout")
    config = json.loads((folder / "config.json").read_text())
    config |= {name: 0.0 for name in config if "drop" in name}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def tags_and_added_characters_match_the_cpu(runs, device):
    pairs = [(f"<b>Look:</b> {source}", f"<b>Ächz:</b> {target}") for source, target in PAIRS[:8]]
    options = {}
    for name, part in (("train", pairs[2:]), ("test", pairs[:2])):
        options[name] = str(runs.root / f"tagged-{name}.tsv")
        Path(options[name]).write_text(tsv(part))
    on_device, on_cpu = (
        runs.prepare_training(run_device, "cpo", "t5", **options).execute()
        for run_device in (device, CPU)
    )
    assert on_device.finished.summary.export_error is None
    assert_close(on_device.curve("loss"), on_cpu.curve("loss"), rtol=0.05, atol=0)
    first_row, _ = on_device.run.folder.translations(0).read_text().splitlines()
    assert json.loads(first_row)["outputs"]["tuned"]["text"].count("b>") == 2


def bf16_log_probabilities_are_close(runs, device, family):
    def log_probs(run_device, precision):
        policy = runs.prepare_training(run_device, "cpo", family, precision=precision).run.policy
        targets = [[policy.family.target_ids(text)] for text in TEXTS]
        groups = policy.score_no_grad(SEGMENTS, targets)
        return torch.cat([scores.log_probs for [scores] in groups]).cpu()

    mean_difference = (log_probs(device, "bf16") - log_probs(CPU, "fp32")).abs().mean()
    assert mean_difference < 0.1, mean_difference


def mbr_decoding_matches_the_cpu(runs, device):
    options = {"model": runs.tiny("marian"), "precision": "fp32", "max_length": 12}
    options |= {"decode": {"strategy": "mbr", "samples": 3, "utility": "comet", "epsilon": 0.02}}
    options |= {"metric_options": {"comet": {"model": runs.tiny("comet")}}}
    on_device, on_cpu = (
        runs.prepare(run_device, "translate", **options).execute() for run_device in (device, CPU)
    )
    assert_close(on_device.scores, on_cpu.scores)


def prepare_scoring(runs, device, name, folder=None):
    options_name = METRICS[name].options_name
    options = {
        "metrics": [name],
        "metric_options": {options_name: {"model": folder or runs.tiny(options_name)}},
    }
    systems = {"A": str(runs.root / "test.tsv")}
    return runs.prepare(device, "score", systems=systems, **options)


def metric_matches_the_cpu(runs, device, name, folder=None):
    def measure(run_device):
        completed = prepare_scoring(runs, run_device, name, folder).execute()
        metric = completed.run.metrics[name]
        annotations = metric.annotate(SEGMENTS, TEXTS) if isinstance(metric, SpanMetric) else []
        spans = [
            [(span.start, span.end, span.severity) for span in annotation.spans]
            for annotation in annotations
        ]
        scores = [*metric.score_sentences(SEGMENTS, TEXTS), completed.scores[0]]
        if metric.can_aggregate():
            scores += list(metric.score_aggregated(SEGMENTS[0], TEXTS, np.full(6, 1 / 6)))
        return scores, spans, completed.finished.results[0].signature

    device_scores, device_spans, signature = measure(device)
    cpu_scores, cpu_spans, _ = measure(CPU)
    np.testing.assert_allclose(device_scores, cpu_scores, atol=0.01 * METRICS[name].scale)
    assert device_spans == cpu_spans
    assert signature.endswith("|fp32" if device == CPU else f"|{METRICS[name].gpu_precision}")


def annotator_trains_and_marks_as_on_the_cpu(runs, device):
    options = {"model": runs.tiny("encoder"), "train": str(runs.root / "rated.jsonl"), "test": []}
    options |= {"max_steps": 2, "batch_size": 4}
    on_device, on_cpu = (
        runs.prepare(run_device, "annotator", **options).execute() for run_device in (device, CPU)
    )
    assert_close(on_device.curve("span_loss")[0], on_cpu.curve("span_loss")[0], rtol=0.2, atol=0)
    for name in ("annotator", "annotator_mqm"):
        metric_matches_the_cpu(runs, device, name, str(on_device.run.folder.model))


class _Interrupted(BaseException):
    """Stops a run as a crash would."""


def resumed_run_matches_an_uninterrupted_run(runs, device):
    options = SPANS | {"max_steps": 3, "checkpoint_seconds": 0, "optimizer": "adamw"}
    options |= {"learning_rate": 1e-4}
    uninterrupted, interrupted, resumed = (
        runs.prepare_training(device, "ppo", "t5", **options) for _ in range(3)
    )

    def stop_at_the_last_step(event):
        if event.type == "step" and event.step == 3:
            raise _Interrupted

    interrupted.run.reporter._emit = stop_at_the_last_step
    try:
        interrupted.execute()
    except _Interrupted:
        [resumed.run.checkpoints.resume_from] = interrupted.run.checkpoints.all()
    uninterrupted.execute()
    resumed.execute()
    assert_close(
        resumed.curve("grad_norm"), uninterrupted.curve("grad_norm")[2:], rtol=1e-2, atol=0
    )
    # A GPU sums in a varying order, and Adam amplifies the differences in gradients near zero.
    assert_close(resumed.weights, uninterrupted.weights, rtol=0, atol=2e-4)


def lora_merges_into_the_unrounded_base(runs, device):
    options = {"tuning": "lora", "precision": "bf16"}
    completed = runs.prepare_training(device, "sft", "translategemma", **options).execute()
    _assert_trained(completed, runs.tiny("translategemma"))
    base_weights = load_file(f"{runs.tiny('translategemma')}/model.safetensors")
    changed = {
        name
        for name, weight in completed.weights.items()
        if not torch.equal(base_weights[name], weight)
    }
    assert all("language_model" in name and "_proj" in name for name in changed), changed


def all_checks():
    assert {*TRAINING_METHODS, "translate", "score", "annotator"} == set(METHODS)
    neural = {name for name, metric in METRICS.items() if issubclass(metric, NeuralMetric)}
    assert {*NEURAL_METRICS, "annotator", "annotator_mqm"} == neural
    families = ["flan", "marian", "translategemma", "gpt2"]
    return {
        **{
            f"{method} in fp32": partial(training_matches_the_cpu, method=method)
            for method in TRAINING_METHODS
        },
        **{
            f"{method} with defaults": partial(training_runs_with_defaults, method=method)
            for method in TRAINING_METHODS
        },
        **{
            f"{family} in bf16": partial(bf16_log_probabilities_are_close, family=family)
            for family in families
        },
        "MBR decoding": mbr_decoding_matches_the_cpu,
        "tags and added characters": tags_and_added_characters_match_the_cpu,
        **{
            f"score by {name}": partial(metric_matches_the_cpu, name=name)
            for name in NEURAL_METRICS
        },
        "annotator": annotator_trains_and_marks_as_on_the_cpu,
        "resume": resumed_run_matches_an_uninterrupted_run,
        "LoRA merge": lora_merges_into_the_unrounded_base,
    }
