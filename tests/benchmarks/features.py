"""Times whole commands that have no peer in `make bench`, small and large: `make bench-features`.

Also: how long a run takes from its submission to its first step, and how well reference
aggregation keeps the exact ranking.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.benchmarks.quality import prepare
from tests.support.server import Server, wait_for

T5 = {"model": "google-t5/t5-small", "source_lang": "en", "target_lang": "de"}
SPANS = {"reward": {"metric": "reference_spans"}}
METHODS = {"sft": {}, "cpo": {}, "reinforce": SPANS, "grpo": SPANS}


def command(*arguments):
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "mtcore", *arguments, "--json"])
    return time.perf_counter() - started, list(map(json.loads, output.splitlines()))


def run(name, spec):
    Path("spec.json").write_text(json.dumps(spec))
    seconds, events = command("run", "spec.json", "--out", name)
    stages = {e["name"]: e["seconds"] for e in events if e.get("state") == "finished"}
    slowest = sorted(stages, key=stages.get, reverse=True)[:4]
    print(
        f"{name}: {seconds:.1f} s;", ", ".join(f"{s} {stages[s]:.1f}" for s in slowest), flush=True
    )


def training():
    quick = {"train": "train.tsv", "guard": {"size": 8, "every": 1000}, "max_steps": 8}
    for method, options in METHODS.items():
        for size in (2, 16):
            run(
                f"{method}-batch-{size}",
                T5 | quick | options | {"method": method, "batch_size": size},
            )
    print(f"export: {command('export', 'sft-batch-2', '--out', 'fast')[0]:.1f} s")


def scoring():
    rows = [line.split("\t") for line in Path("train.tsv").read_text().splitlines()[1:]]
    for size in (100, 10_000):
        Path("test.tsv").write_text("en\tde\n" + "".join(f"{a}\t{b}\n" for a, b in rows[:size]))
        Path("out.txt").write_text("".join(f"{b.replace('ie', 'ei')}\n" for _, b in rows[:size]))
        spec = {"method": "score", "source_lang": "en", "target_lang": "de", "test": ["test.tsv"]}
        run(f"score-{size}", spec | {"systems": {"mine": "out.txt"}})


def first_step():
    Path("server").mkdir()
    started = time.perf_counter()
    with Server(Path("server").resolve(), "") as server:
        print(f"server start and first token: {time.perf_counter() - started:.1f} s")
        rows = [line.split("\t") for line in Path("train.tsv").read_text().splitlines()[1:]]
        for size in (100, 10_000):
            spec = T5 | {"method": "sft", "train": server.upload(rows[:size])}
            started = time.perf_counter()
            pk = server.api.post("runs/", json={"spec": spec}).json()["id"]
            wait_for(lambda pk=pk: server.events(pk, type="step"))
            print(f"submit to first step, {size} pairs: {time.perf_counter() - started:.1f} s")
            server.api.post(f"runs/{pk}/cancel/")
            server.ended(pk)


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
    lines = Path("unseen.tsv").read_text().splitlines()[1::60]
    sources = [segment(line.split("\t")[0]) for line in lines]
    groups = [[one.text for one in group] for group in policy.sample(sources, 256, 0.7)]
    found = []
    for aggregate in (False, True):
        started = time.perf_counter()
        found.append([expected_utilities(Chrf(), sources[0], texts, aggregate) for texts in groups])
        each = 1000 * (time.perf_counter() - started) / len(groups)
        print(f"aggregate={aggregate}: {each:.1f} ms a source")
    exact, rough = np.array(found)
    correlation = np.nanmean([spearmanr(*pair)[0] for pair in zip(exact, rough, strict=True)])
    same = (exact.argmax(1) == rough.argmax(1)).sum()
    print(f"Spearman {correlation:.3f}; the same winner for {same} of {len(groups)} sources")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        prepare(Path(folder))
        os.chdir(folder)
        os.environ["ERRATA_HOME"] = folder
        for part in sys.argv[1:] or ("training", "scoring", "first_step", "aggregation"):
            globals()[part]()
