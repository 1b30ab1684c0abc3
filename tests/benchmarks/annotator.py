"""Trains a default annotator, then PPO with it as the reward. `make annotator` runs this.

    python -m tests.benchmarks.annotator OUT

It prints the figures in docs/annotator.md. Finished runs in OUT are kept, so it can be restarted.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from itertools import groupby, permutations
from pathlib import Path

import numpy as np

from mtcore.annotator.agreement import character_labels, measure_agreement
from mtcore.core.languages import Direction
from mtcore.data.corpus import Corpus
from mtcore.data.importer import import_corpus
from tests.benchmarks import quality

UNSEEN_TALKS = ("talk.3", "talk.5")
LANGUAGES = {"source_lang": "en", "target_lang": "de"}


def prepare_data(out, data):
    quality.prepare(out)
    google = data / "mqm" / "google"
    header, *rows = (google / "mqm_ted_ende.tsv").read_text().splitlines(keepends=True)
    for name, unseen in (("ted-train.tsv", False), ("ted-test.tsv", True)):
        part = [row for row in rows if (row.split("\t")[1] in UNSEEN_TALKS) == unseen]
        (out / name).write_text("".join([header, *part]))
    shutil.copyfile(next(google.glob("*ende*.tar.gz")), out / "news.tar.gz")
    parts = {"wmt-train.jsonl": [], "wmt-test.jsonl": []}
    for row in read_wmt23(data / "mqm" / "wmt23"):
        if not row["doc"].startswith("news"):  # news is the unseen domain
            unseen = zlib.crc32(row["doc"].encode()) % 4 == 0
            parts["wmt-test.jsonl" if unseen else "wmt-train.jsonl"].append(json.dumps(row))
    for name, lines in parts.items():
        (out / name).write_text("\n".join(lines))


def read_wmt23(folder):
    """Read the organisers' files, and yield one JSON record for each rated translation."""

    def lines(name):
        return (folder / name).read_text().split("\n")

    sources = lines("sources/en-de.txt")
    documents = lines("documents/en-de.docs")
    references = lines("system-outputs/en-de/refA.txt")
    ratings = [
        line.split("\t") for line in lines("human-scores/en-de.mqm.merged.seg.rating") if line
    ]
    for system, system_ratings in groupby(ratings, key=lambda row: row[0]):
        if system == "synthetic_ref":  # it has no ratings, and no file
            continue
        texts = lines(f"system-outputs/en-de/{system}.txt")
        for index, (_, rating, *_) in enumerate(system_ratings):
            if rating != "None":
                errors = json.loads(rating)["errors"]
                yield {
                    "source": sources[index],
                    "translation": texts[index],
                    "reference": None if system == "refA" else references[index],
                    "spans": [error for error in errors if not error["is_source_error"]],
                    "system": system,
                    "doc": documents[index].replace("\t", " "),
                }


def inter_rater_f1(out):
    """The span F1 between every two raters of the same news translation."""
    import_corpus([out / "news.tar.gz"], out / "news.arrow", Direction("en", "de"))
    corpus = Corpus(out / "news.arrow")
    labels_by_translation = defaultdict(list)
    for segment, rating in zip(corpus, corpus.ratings(range(len(corpus))), strict=True):
        labels = character_labels([rating.translation], [rating.annotation(segment)])
        labels_by_translation[rating.system, rating.seg_id, rating.translation].append(labels)
    pairs = [pair for raters in labels_by_translation.values() for pair in permutations(raters, 2)]
    return measure_agreement(*map(np.concatenate, zip(*pairs, strict=True))).f1


def run(out, name, spec):
    if not (out / name / "results.json").exists():
        (out / f"{name}.json").write_text(json.dumps(LANGUAGES | spec))
        command = [sys.executable, "-m", "mtcore", "run", f"{name}.json", "--out", name, "--json"]
        environment = os.environ | {"ERRATA_HOME": str(out / "home")}
        started = time.monotonic()
        with (out / f"{name}.events").open("w") as events:
            subprocess.run(command, cwd=out, env=environment, stdout=events, check=True)
        print(f"{name} took {(time.monotonic() - started) / 60:.1f} min")
    for row in json.loads((out / name / "results.json").read_text()):
        test = row["test"] if isinstance(row["test"], str) else "NTREX"
        print(f"{name} {test} {row['system']} {row['metric']} {row['score']:.3f}")
    return json.loads((out / name / "summary.json").read_text())


def main():
    out = Path(sys.argv[1]).resolve()
    data = Path(os.environ["ERRATA_TEST_DATA"]).resolve()
    prepare_data(out, data)
    print(f"One rater against another: {inter_rater_f1(out):.3f}")
    news = [
        str(data / f"parallel/ntrex/newstest2019-{part}.txt") for part in ("src.eng", "ref.deu")
    ]
    tests = ["ted-test.tsv", "wmt-test.jsonl", "news.tar.gz", news]
    for name, more in (("annotator", ["wmt-train.jsonl"]), ("ted-alone", [])):
        spec = {"preset": "annotator", "train": "ted-train.tsv", "more_train": more, "test": tests}
        for category, count in run(out, name, spec)["tests"][-1]["caught"].items():
            print(f"{name} {category}: {count['flagged']} of {count['of']}")
    for name, seed, infer in (("ppo-0", 0, True), ("ppo-1", 1, True), ("ppo-plain", 0, False)):
        spec = {
            "method": "ppo",
            "model": "google-t5/t5-small",
            "train": "sources.txt",
            "test": ["unseen.tsv"],
            "max_steps": 80,
            "seed": seed,
            "reward": {"metric": "annotator", "infer_omissions": infer},
            "metrics": ["bleu", "chrf", "annotator_mqm"],
            "metric_options": {"annotator": {"model": "annotator/model"}},
        }
        run(out, name, spec)
        print(quality.measure(out / name), flush=True)


if __name__ == "__main__":
    main()
