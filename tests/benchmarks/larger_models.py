"""`make quality-models`: runs both papers' methods on larger real models, through the queue.

    python -m tests.benchmarks.larger_models OUT [WORD ...]

Every option has its default, except the number of steps. If words are given, only the runs whose
names contain one of them are started.
"""

import json
import os
import random
import sys
import time
from itertools import product
from pathlib import Path

from tests.support.server import FINAL_STATUSES, Server

MODELS = ["google-t5/t5-base", "google/flan-t5-base", "HuggingFaceTB/SmolLM2-360M-Instruct"]
METHODS = {
    "DPO-MBR": {"method": "dpo_mbr"},
    "PPO by token": {"method": "ppo", "reward": {"metric": "reference_spans"}},
}
STEPS = 40
TRAIN_SIZE = 1000
TEST_SIZE = 200


def chat_data():
    """Training pairs and test pairs. The test pairs are dev pairs whose source is not in train."""
    root = Path(os.environ["ERRATA_TEST_DATA"], "parallel", "bcontrast")
    train, dev = (
        dict(line.split("\t")[:2] for line in (root / name).read_text().splitlines()[1:])
        for name in ("train.en-de.tsv", "dev.en-de.tsv")
    )
    unseen = [(source, target) for source, target in dev.items() if source not in train]
    train_pairs = random.Random(0).sample([*train.items()], TRAIN_SIZE)
    return train_pairs, random.Random(0).sample(unseen, TEST_SIZE)


def print_row(name, run, checks):
    scores = [
        " → ".join(f"{row['score']:.1f}" for row in run["results"] if row["metric"] == metric)
        for metric in ("bleu", "chrf")
    ]
    first_and_last = checks[0], checks[-1]
    ratios = " → ".join(f"{check['values']['length_ratio']:.2f}" for check in first_and_last)
    faults = "; ".join(fault for check in checks for fault in check["faults"])
    print("", name, *scores, ratios, run["summary"]["kept_step"], faults, sep=" | ", flush=True)


def main(out, *words):
    home = Path(out).resolve()
    home.mkdir(parents=True, exist_ok=True)
    print("| Run | BLEU | chrF | Length ratio | Kept step |\n|---|---|---|---|---|")
    with Server(home, home) as server:
        train, test = map(server.upload, chat_data())
        shared = {"source_lang": "en", "target_lang": "de", "train": train, "test": [test]}
        for model, (title, method) in product(MODELS, METHODS.items()):
            name = f"{model.partition('/')[2]}, {title}"
            if words and not any(word in name for word in words):
                continue
            spec = shared | method | {"model": model, "max_steps": STEPS}
            run = server.api.post("runs/", json={"name": name, "spec": spec}).json()
            while (run := server.run(run["id"]))["status"] not in FINAL_STATUSES:
                time.sleep(10)
            assert run["status"] == "succeeded", run["error"]
            checks = server.events(run["id"], type="check")
            (home / f"{name}.json").write_text(json.dumps({"run": run, "checks": checks}))
            print_row(name, run, checks)


if __name__ == "__main__":
    main(*sys.argv[1:])
