"""Both papers' methods on larger real models, through the queue: `make quality-models`.

    python -m tests.benchmarks.larger_models OUT [WORD ...]

Every option but the number of steps has its default. Words choose runs by their names.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

from tests.support.server import ENDED, Server

MODELS = ["google-t5/t5-base", "google/flan-t5-base", "HuggingFaceTB/SmolLM2-360M-Instruct"]
METHODS = {
    "DPO-MBR": {"method": "dpo_mbr"},
    "PPO by token": {"method": "ppo", "reward": {"metric": "reference_spans"}},
}
STEPS, TRAIN, TEST = 40, 1000, 200


def chat_data():
    """Test sources are those of the dev set that are not in train."""
    root = Path(os.environ["ERRATA_TEST_DATA"], "parallel", "bcontrast")
    train, dev = (
        dict(line.split("\t")[:2] for line in (root / name).read_text().splitlines()[1:])
        for name in ("train.en-de.tsv", "dev.en-de.tsv")
    )
    unseen = [pair for pair in dev.items() if pair[0] not in train]
    return random.Random(0).sample([*train.items()], TRAIN), random.Random(0).sample(unseen, TEST)


def main(out, *words):
    home = Path(out).resolve()
    home.mkdir(parents=True, exist_ok=True)
    print("| Run | BLEU | chrF | Length ratio | Kept step |\n|---|---|---|---|---|")
    with Server(home, home) as server:
        train, test = map(server.upload, chat_data())
        shared = {"source_lang": "en", "target_lang": "de", "train": train, "test": [test]}
        for model, (title, method) in ((m, pair) for m in MODELS for pair in METHODS.items()):
            name = f"{model.partition('/')[2]}, {title}"
            if words and not any(word in name for word in words):
                continue
            spec = shared | method | {"model": model, "max_steps": STEPS}
            run = server.api.post("runs/", json={"name": name, "spec": spec}).json()
            while (run := server.run(run["id"]))["status"] not in ENDED:
                time.sleep(10)
            assert run["status"] == "succeeded", run["error"]
            checks = server.events(run["id"], type="check")
            (home / f"{name}.json").write_text(json.dumps({"run": run, "checks": checks}))
            scores = [
                " → ".join(f"{row['score']:.1f}" for row in run["results"] if row["metric"] == one)
                for one in ("bleu", "chrf")
            ]
            ratios = " → ".join(f"{checks[i]['values']['length_ratio']:.2f}" for i in (0, -1))
            faults = "; ".join(fault for check in checks for fault in check["faults"])
            print(
                "",
                name,
                *scores,
                ratios,
                run["summary"]["kept_step"],
                faults,
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
