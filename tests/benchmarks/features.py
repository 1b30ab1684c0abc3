"""`make bench-features`: times the commands that `make bench` does not, at two sizes each.

It also measures the time from submitting a run to its first step, and how well the ranking by
reference aggregation agrees with the exact ranking.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.benchmarks.quality import write_datasets
from tests.support.server import Server, wait_for
from tests.support.texts import tsv

T5 = {"model": "google-t5/t5-small", "source_lang": "en", "target_lang": "de"}
SPANS = {"reward": {"metric": "reference_spans"}}
METHODS = {"sft": {}, "cpo": {}, "reinforce": SPANS, "grpo": SPANS}


def read_pairs(name):
    return [line.split("\t") for line in Path(name).read_text().splitlines()[1:]]


def timed_command(*arguments):
    """Run `python -m mtcore`. Returns the seconds that it took, and its events."""
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "mtcore", *arguments, "--json"])
    return time.perf_counter() - started, list(map(json.loads, output.splitlines()))


def time_run(name, spec):
    Path("spec.json").write_text(json.dumps(spec))
    seconds, events = timed_command("run", "spec.json", "--out", name)
    stages = {
        event["name"]: event["seconds"] for event in events if event.get("state") == "finished"
    }
    slowest = sorted(stages, key=stages.get, reverse=True)[:4]
    stage_times = ", ".join(f"{stage} {stages[stage]:.1f}" for stage in slowest)
    print(f"{name}: {seconds:.1f} s; {stage_times}", flush=True)


def training():
    quick = {"train": "train.tsv", "guard": {"size": 8, "every": 1000}, "max_steps": 8}
    for method, options in METHODS.items():
        for size in (2, 16):
            time_run(
                f"{method}-batch-{size}",
                T5 | quick | options | {"method": method, "batch_size": size},
            )
    seconds, _ = timed_command("export", "sft-batch-2", "--out", "fast")
    print(f"export: {seconds:.1f} s")


def scoring():
    rows = read_pairs("train.tsv")
    for size in (100, 10_000):
        Path("test.tsv").write_text(tsv(rows[:size]))
        misspelt = [target.replace("ie", "ei") for _, target in rows[:size]]
        Path("out.txt").write_text("".join(f"{text}\n" for text in misspelt))
        spec = {"method": "score", "source_lang": "en", "target_lang": "de", "test": ["test.tsv"]}
        time_run(f"score-{size}", spec | {"systems": {"mine": "out.txt"}})


def first_step():
    Path("server").mkdir()
    started = time.perf_counter()
    with Server(Path("server").resolve(), "") as server:
        print(f"server start and first token: {time.perf_counter() - started:.1f} s")
        rows = read_pairs("train.tsv")
        for size in (100, 10_000):
            spec = T5 | {"method": "sft", "train": server.upload(rows[:size])}
            started = time.perf_counter()
            run_id = server.api.post("runs/", json={"spec": spec}).json()["id"]
            wait_for(lambda run_id=run_id: server.events(run_id, type="step"))
            print(f"submit to first step, {size} pairs: {time.perf_counter() - started:.1f} s")
            server.api.post(f"runs/{run_id}/cancel/")
            server.wait_until_ended(run_id)


def aggregation():
    from scipy.stats import spearmanr

    from mtcore.methods import parse_spec
    from mtcore.metrics.chrf import Chrf
    from mtcore.policy.loading import load_policy
    from mtcore.run.mbr import expected_utilities
    from mtcore.runtime import hub
    from tests.support.shorthand import segment

    spec = parse_spec(T5 | {"method": "translate", "test": ["-"]})
    policy = load_policy(hub.ModelFiles(hub.download(hub.pin_model(spec.model))), spec)
    sources = [segment(source) for source, _ in read_pairs("unseen.tsv")[::60]]
    groups = [[sample.text for sample in group] for group in policy.sample(sources, 256, 0.7)]
    utilities = []
    for aggregate in (False, True):
        started = time.perf_counter()
        utilities.append(
            [expected_utilities(Chrf(), sources[0], texts, aggregate) for texts in groups]
        )
        milliseconds = 1000 * (time.perf_counter() - started) / len(groups)
        print(f"aggregate={aggregate}: {milliseconds:.1f} ms per source")
    exact, aggregated = np.array(utilities)
    correlation = np.nanmean([spearmanr(*pair)[0] for pair in zip(exact, aggregated, strict=True)])
    same_winners = (exact.argmax(1) == aggregated.argmax(1)).sum()
    print(
        f"Spearman {correlation:.3f}; the same winner for {same_winners} of {len(groups)} sources"
    )


BENCHMARKS = {
    "training": training,
    "scoring": scoring,
    "first_step": first_step,
    "aggregation": aggregation,
}

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        write_datasets(Path(folder))
        os.chdir(folder)
        os.environ["ERRATA_HOME"] = folder
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name]()
