"""A default annotator, and PPO rewarded by it: `make annotator`, for docs/annotator.md.

    python -m tests.benchmarks.annotator OUT [SEED ...]

Finished runs in OUT are kept, so it can be stopped and started again.
"""

import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from tests.benchmarks import quality

UNSEEN_TALKS = ("talk.3", "talk.5")
LANGUAGES = {"source_lang": "en", "target_lang": "de"}


def prepare(out, data):
    quality.prepare(out)
    google = data / "mqm" / "google"
    header, *rows = (google / "mqm_ted_ende.tsv").read_text().splitlines(keepends=True)
    for name, unseen in (("ted-train.tsv", False), ("ted-test.tsv", True)):
        own = [row for row in rows if (row.split("\t")[1] in UNSEEN_TALKS) == unseen]
        (out / name).write_text("".join([header, *own]))
    with tarfile.open(next(google.glob("*ende*.tar.gz"))) as packed:
        (out / "wmt23.tsv").write_bytes(packed.extractfile(packed.next()).read())


def run(out, name, spec):
    if not (out / name / "results.json").exists():
        (out / f"{name}.json").write_text(json.dumps(LANGUAGES | spec))
        command = [sys.executable, "-m", "mtcore", "run", f"{name}.json", "--out", name, "--json"]
        environment, started = os.environ | {"ERRATA_HOME": str(out / "home")}, time.monotonic()
        with (out / f"{name}.events").open("w") as events:
            subprocess.run(command, cwd=out, env=environment, stdout=events, check=True)
        print(f"{name} took {(time.monotonic() - started) / 60:.1f} min")
    for row in json.loads((out / name / "results.json").read_text()):
        test = row["test"] if isinstance(row["test"], str) else "NTREX"
        print(f"{name} {test} {row['system']} {row['metric']} {row['score']:.3f}")
    return json.loads((out / name / "summary.json").read_text())


if __name__ == "__main__":
    out, data = Path(sys.argv[1]).resolve(), Path(os.environ["ERRATA_TEST_DATA"]).resolve()
    prepare(out, data)
    news = [str(data / f"parallel/ntrex/newstest2019-{part}.txt") for part in ("src.eng", "ref.deu")]
    spec = {"preset": "annotator", "train": "ted-train.tsv"}
    summary = run(out, "annotator", spec | {"test": ["ted-test.tsv", "wmt23.tsv", news]})
    for kind, found in summary["tests"][2]["caught"].items():
        print(f"{kind}: {found['flagged']} of {found['of']}")
    for seed in map(int, sys.argv[2:] or "012"):
        spec = {
            "method": "ppo",
            "model": "google-t5/t5-small",
            "train": "sources.txt",
            "test": ["unseen.tsv"],
            "max_steps": 80,
            "seed": seed,
            "reward": {"metric": "annotator"},
            "metrics": ["bleu", "chrf", "annotator_mqm"],
            "metric_options": {"annotator": {"model": "annotator/model"}},
        }
        run(out, f"ppo-{seed}", spec)
        print(quality.measure(out / f"ppo-{seed}"), flush=True)
