"""What the default settings gain on BConTrasT: `make quality`. It gives docs/methods.md's figures.

    python -m tests.benchmarks.quality OUT [NAME ...]

Each run is `python -m mtcore run` on t5-small, scored on the dev sentences that are not in train.
Finished runs in OUT are kept, so it can be stopped and started again.
"""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from mtcore.data.leakage import source_key

SPANS = {"metric": "reference_spans"}
BLIND = SPANS | {"omission_weight": 0}
CHRF = {"level": "sentence", "metric": "chrf"}
PPO = {"method": "ppo", "max_steps": 80, "reward": SPANS}
UNDISCOUNTED = {"gamma": 1, "gae_lambda": 1}
SHORT = {"max_steps": 30, "test": ["first-300.tsv"], "guard": {"size": 50}}

# Name: (seeds, spec). A run that another starts from comes before it.
RUNS = {
    "sft": (1, {"method": "sft", "max_steps": 80}),
    "ppo-token": (3, PPO),
    "dpo-mbr": (3, {"method": "dpo_mbr", "train": "sources.txt", "max_steps": 100}),
    "ppo-mixed": (3, PPO | {"reward": SPANS | {"sentence_metric": "chrf"}}),
    "mbr-decoding": (1, {"method": "translate", "decode": {"strategy": "mbr"}}),
    "ppo-sentence": (1, PPO | {"reward": CHRF}),
    "forced-raw-rewards": (1, PPO | {"reward": BLIND | {"normalize": False}} | UNDISCOUNTED),
    "forced-gamma-0": (1, PPO | {"reward": BLIND, "gamma": 0}),
    "ppo-after-sft": (1, PPO | SHORT | {"model": "sft-0/model"}),
    "sft-on-mbr": (1, {"method": "sft", "targets": "mbr", "train": "sources.txt"} | SHORT),
    "cpo": (1, {"method": "cpo"} | SHORT),
    "reinforce-token": (1, {"method": "reinforce", "reward": SPANS} | SHORT),
    "reinforce-sentence": (1, {"method": "reinforce", "reward": CHRF} | SHORT),
    "grpo-token": (1, {"method": "grpo", "reward": SPANS} | SHORT),
    "grpo-sentence": (1, {"method": "grpo", "reward": CHRF} | SHORT),
    "ppo-partial-bleu": (1, PPO | SHORT | {"reward": {"metric": "bleu"}}),
    **{
        f"ppo-map-{name}": (1, PPO | SHORT | {"reward": SPANS | {"severity_map": name}})
        for name in ("graded", "mqm", "reversed_mqm", "reversed_graded", "binary")
    },
    "smollm2-sft": (
        1,
        SHORT
        | {
            "method": "sft",
            "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
            "test": ["first-100.tsv"],
            "guard": {"size": 24, "every": 20},
            "max_length": 48,
        },
    ),
}


def prepare(out):
    corpus = Path(os.environ["ERRATA_TEST_DATA"], "parallel", "bcontrast")
    train, dev = (
        [
            line.split("\t")[:2]
            for line in (corpus / f"{part}.en-de.tsv").read_text().splitlines()[1:]
        ]
        for part in ("train", "dev")
    )
    seen = {source_key(source) for source, _ in train}
    unseen = [row for row in dev if source_key(row[0]) not in seen]
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in (
        ("train.tsv", train),
        ("unseen.tsv", unseen),
        ("first-300.tsv", unseen[:300]),
        ("first-100.tsv", unseen[:100]),
    ):
        (out / name).write_text("".join(f"{a}\t{b}\n" for a, b in [("en", "de"), *rows]))
    (out / "sources.txt").write_text("".join(f"{source}\n" for source, _ in train))


def run(out, name, seed):
    folder = f"{name}-{seed}"
    if (out / folder / "results.json").exists():
        return
    spec = {
        "model": "google-t5/t5-small",
        "source_lang": "en",
        "target_lang": "de",
        "test": ["unseen.tsv"],
    }
    spec |= {"seed": seed} | RUNS[name][1]
    if spec["method"] != "translate":
        spec.setdefault("train", "train.tsv")
    shutil.rmtree(out / folder, ignore_errors=True)
    (out / f"{folder}.json").write_text(json.dumps(spec))
    # One run to a core gets more done than one run on all of them.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "ERRATA_HOME": str(out / "home")}
    command = [sys.executable, "-m", "mtcore", "run", f"{folder}.json", "--out", folder, "--json"]
    with (out / f"{folder}.events").open("w") as events:
        done = subprocess.run(command, cwd=out, env=environment, stdout=events)
    print(folder, "failed" if done.returncode else "done", file=sys.stderr)
    if name != "sft":
        shutil.rmtree(out / folder / "model", ignore_errors=True)


def measure(folder):
    scores = {
        (row["system"], row["metric"]): row["score"]
        for row in json.loads((folder / "results.json").read_text())
    }
    rows = list(map(json.loads, (folder / "translations-0.jsonl").read_bytes().splitlines()))
    system = "tuned" if "tuned" in rows[0]["outputs"] else "base"
    length = sum(len(row["outputs"][system]["text"]) for row in rows) / sum(
        len(row["reference"]) for row in rows
    )
    summary = json.loads((folder / "summary.json").read_text())
    return {
        **{metric: scores[system, metric] for metric in ("bleu", "chrf")},
        **{f"base {metric}": scores["base", metric] for metric in ("bleu", "chrf")},
        "length": length,
        "kept": summary["kept_step"],
        "stopped": summary["stop_reason"],
    }


def report(out):
    print("| Run | Base BLEU, chrF | BLEU | chrF | chrF gain by seed | Length ratio | Kept step |")
    print("|---|---|---|---|---|---|---|")
    stops = []
    for name, (seeds, _) in RUNS.items():
        folders = [out / f"{name}-{seed}" for seed in range(seeds)]
        if found := [measure(folder) for folder in folders if (folder / "results.json").exists()]:
            mean = {key: fmean(one[key] for one in found) for key in ("bleu", "chrf", "length")}
            gains = ", ".join(f"{one['chrf'] - one['base chrf']:+.1f}" for one in found)
            print(
                f"| {name} | {found[0]['base bleu']:.1f}, {found[0]['base chrf']:.1f} "
                f"| {mean['bleu']:.1f} | {mean['chrf']:.1f} | {gains} | {mean['length']:.2f} "
                f"| {', '.join(str(one['kept']) for one in found)} |"
            )
            stops += [f"- {name} stopped: {one['stopped']}" for one in found if one["stopped"]]
    print("", *stops, sep="\n")


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    prepare(out)
    names = [name for name in sys.argv[2:] or RUNS if name != "report"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(
            pool.map(
                lambda job: run(out, *job),
                [(name, seed) for name in names for seed in range(RUNS[name][0])],
            )
        )
    report(out)
