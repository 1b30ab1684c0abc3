"""`make quality`: measures the gains on BConTrasT that docs/methods.md reports.

    python -m tests.benchmarks.quality OUT [NAME ...]

Each run is `python -m mtcore run` on t5-small, scored on the dev sentences that are not in train.
Finished runs in OUT are kept, so you can stop the benchmark and start it again.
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
from tests.support.texts import tsv

SPANS = {"metric": "reference_spans"}
SPANS_WITHOUT_OMISSIONS = SPANS | {"omission_weight": 0}
CHRF = {"level": "sentence", "metric": "chrf"}
PPO = {"method": "ppo", "max_steps": 80, "reward": SPANS}
UNDISCOUNTED = {"gamma": 1, "gae_lambda": 1}
SHORT = {"max_steps": 30, "test": ["first-300.tsv"], "guard": {"size": 50}}

# Name: (number of seeds, spec). A run must be listed before the runs that start from its model.
RUNS = {
    "sft": (1, {"method": "sft", "max_steps": 80}),
    "ppo-token": (3, PPO),
    "dpo-mbr": (3, {"method": "dpo_mbr", "train": "sources.txt", "max_steps": 100}),
    "ppo-mixed": (3, PPO | {"reward": SPANS | {"sentence_metric": "chrf"}}),
    "bare": (1, {"method": "translate", "split_sentences": False, "protect_text": False}),
    "mbr-decoding": (1, {"method": "translate", "decode": {"strategy": "mbr"}}),
    "ppo-sentence": (1, PPO | {"reward": CHRF}),
    "forced-raw-rewards": (
        1,
        PPO | {"reward": SPANS_WITHOUT_OMISSIONS | {"normalize": False}} | UNDISCOUNTED,
    ),
    "forced-gamma-0": (1, PPO | {"reward": SPANS_WITHOUT_OMISSIONS, "gamma": 0}),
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


def write_datasets(out):
    corpus = Path(os.environ["ERRATA_TEST_DATA"], "parallel", "bcontrast")
    train, dev = (
        [
            line.split("\t")[:2]
            for line in (corpus / f"{part}.en-de.tsv").read_text().splitlines()[1:]
        ]
        for part in ("train", "dev")
    )
    seen = {source_key(source) for source, _ in train}
    unseen = [(source, target) for source, target in dev if source_key(source) not in seen]
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in (
        ("train.tsv", train),
        ("unseen.tsv", unseen),
        ("first-300.tsv", unseen[:300]),
        ("first-100.tsv", unseen[:100]),
    ):
        (out / name).write_text(tsv(rows))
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
    _, options = RUNS[name]
    spec |= {"seed": seed} | options
    if spec["method"] != "translate":
        spec.setdefault("train", "train.tsv")
    shutil.rmtree(out / folder, ignore_errors=True)
    (out / f"{folder}.json").write_text(json.dumps(spec))
    # One run on each core is faster in total than one run at a time on all cores.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "ERRATA_HOME": str(out / "home")}
    command = [sys.executable, "-m", "mtcore", "run", f"{folder}.json", "--out", folder, "--json"]
    with (out / f"{folder}.events").open("w") as events:
        process = subprocess.run(command, cwd=out, env=environment, stdout=events)
    print(folder, "failed" if process.returncode else "done", file=sys.stderr)
    if name != "sft":
        shutil.rmtree(out / folder / "model", ignore_errors=True)


def measure(folder):
    scores = {
        (row["system"], row["metric"]): row["score"]
        for row in json.loads((folder / "results.json").read_text())
    }
    rows = list(map(json.loads, (folder / "translations-0.jsonl").read_bytes().splitlines()))
    system = "tuned" if "tuned" in rows[0]["outputs"] else "base"
    output_length = sum(len(row["outputs"][system]["text"]) for row in rows)
    reference_length = sum(len(row["reference"]) for row in rows)
    summary = json.loads((folder / "summary.json").read_text())
    return {
        **{metric: scores[system, metric] for metric in ("bleu", "chrf")},
        **{f"base {metric}": scores["base", metric] for metric in ("bleu", "chrf")},
        "length": output_length / reference_length,
        "kept_step": summary["kept_step"],
        "stop_reason": summary["stop_reason"],
    }


def report(out):
    print("| Run | Base BLEU, chrF | BLEU | chrF | chrF gain by seed | Length ratio | Kept step |")
    print("|---|---|---|---|---|---|---|")
    stop_notes = []
    for name, (seed_count, _) in RUNS.items():
        folders = [out / f"{name}-{seed}" for seed in range(seed_count)]
        results = [measure(folder) for folder in folders if (folder / "results.json").exists()]
        if not results:
            continue
        mean = {key: fmean(result[key] for result in results) for key in ("bleu", "chrf", "length")}
        gains = ", ".join(f"{result['chrf'] - result['base chrf']:+.1f}" for result in results)
        kept_steps = ", ".join(str(result["kept_step"]) for result in results)
        print(
            f"| {name} | {results[0]['base bleu']:.1f}, {results[0]['base chrf']:.1f} "
            f"| {mean['bleu']:.1f} | {mean['chrf']:.1f} | {gains} | {mean['length']:.2f} "
            f"| {kept_steps} |"
        )
        stop_reasons = filter(None, (result["stop_reason"] for result in results))
        stop_notes += [f"- {name} stopped: {reason}" for reason in stop_reasons]
    print("", *stop_notes, sep="\n")


def main(out, *names):
    out = Path(out).resolve()
    write_datasets(out)
    futures = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name in names or RUNS:
            if name != "report":  # with this name alone, only the table is printed
                seed_count, _ = RUNS[name]
                futures += [pool.submit(run, out, name, seed) for seed in range(seed_count)]
    for future in futures:
        future.result()
    report(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
