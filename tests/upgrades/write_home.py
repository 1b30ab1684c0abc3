"""Makes the archive of a released version, which test_released_homes.py opens.

Run it with the released commit's own code and libraries, from a checkout of that commit:

    PYTHONPATH=. .venv/bin/python /path/to/write_home.py version-1.tar.xz

The archive holds a server's home, a backup of it, two command-line runs, and `expected.json`,
which is what that version answered. It is written in ROOT, which must not exist.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import transformers

from tests.support import tiny_metrics, tiny_models
from tests.support.server import Server, wait_for
from tests.support.texts import TEST, TRAIN, rated_jsonl, tsv

ROOT = Path("/srv/errata")
QUICK = {"max_steps": 6, "learning_rate": 2e-3, "guard": {"enabled": False}, "precision": "fp32"}
LONG = QUICK | {"max_steps": 60, "checkpoint_seconds": 0}
SPANS = {"reward": {"metric": "reference_spans"}}


def flan(folder):
    """Flan-T5 and mT5 have an output layer of their own, and do not scale its input."""
    tied, tokenizer = tiny_models.t5(folder)
    tied.config.update({"tie_word_embeddings": False})
    return transformers.T5ForConditionalGeneration(tied.config), tokenizer


def write_models(folder):
    tiny_models.BUILDERS.setdefault("flan", flan)
    for family in tiny_models.BUILDERS:
        tiny_models.build(family, folder / family)
        shutil.rmtree(folder / f"{family}-parts", ignore_errors=True)
    tiny_metrics.encoder(folder / "encoder")


def fill(server):
    def post(path, **options):
        response = server.api.post(path, **options)
        assert response.is_success, response.text
        return response.json()

    def upload(name, text):
        fields = {"source_lang": "en", "target_lang": "de"}
        return post("datasets/", data=fields, files={"file": (name, text)})["id"]

    train, test = server.upload(TRAIN, "train"), server.upload(TEST, "test")
    shared = {"source_lang": "en", "target_lang": "de", "test": [test]}

    def launch(name, **spec):
        return post("runs/", json={"name": name, "spec": shared | spec})["id"]

    def finish(name, **spec):
        run = server.wait_until_ended(launch(name, **spec))
        assert run["status"] == "succeeded", run["error"]
        return run["id"]

    def tune(name, method, model, **options):
        return finish(name, method=method, model=model, train=train, **QUICK | options)

    post(
        "severity-maps/",
        json={"name": "mine", "correct": 3, "minor": 1, "major": -7, "critical": -9},
    )
    sft = tune("sft", "sft", "t5")
    tune("after sft", "ppo", f"run:{sft}", reward={**SPANS["reward"], "severity_map": "mine"})
    tune("dpo", "dpo_mbr", "nllb", samples=4)
    tune("cpo", "cpo", "marian")
    tune("reinforce", "reinforce", "mbart50", **SPANS)
    tune("grpo", "grpo", "m2m100", **SPANS)
    tune("untied", "sft", "flan")
    tune("mbart-25", "sft", "mbart25")
    tune("chat", "sft", "gemma", tuning="lora", source_lang="en-GB", target_lang="de-CH")
    tune("completion", "sft", "bloom", target_lang="de-AT")
    finish("translate", method="translate", model="t5", decode="mbr")
    outside = upload("vendor.txt", "\n".join(target.lower() for _, target in TEST))
    finish("score", method="score", systems={"Vendor": outside})
    annotator = finish(
        "annotator",
        method="annotator",
        model="encoder",
        train=upload("rated.jsonl", rated_jsonl(TRAIN)),
        test=[],
        max_steps=60,
        learning_rate=5e-3,
    )
    finish(
        "scored by the annotator",
        method="score",
        systems={"Vendor": upload("wrong.txt", "\n".join(f"{t[:-1]} рыба." for _, t in TEST))},
        metrics=["annotator", "chrf"],
        metric_options={"annotator": {"model": f"run:{annotator}"}},
    )

    for name, model, options in (
        ("ppo", "t5", SPANS),
        ("dpo_mbr", "t5", {"samples": 4, "rounds": 6}),  # it is cancelled in a later round
        ("sft", "gemma", {"tuning": "lora", "target_lang": "de-CH"}),
        ("cpo", "marian", {}),
    ):
        tune(f"unbroken {name}", name, model, **LONG, **options)
        pk = launch(f"cancelled {name}", method=name, model=model, train=train, **LONG, **options)
        wait_for(lambda pk=pk: len(server.events(pk, type="checkpoint")) > 12)
        post(f"runs/{pk}/cancel/")
        assert server.wait_until_ended(pk)["status"] == "cancelled"

    spec = shared | QUICK | {"method": "dpo_mbr", "model": "t5", "train": train}
    sweep = post("sweeps/", json={"name": "betas", "spec": spec, "grid": {"beta": [0.1, 0.5]}})
    for run in sweep["runs"]:
        server.wait_until_ended(run["id"])
    post(f"runs/{sft}/export/")
    wait_for(lambda: server.api.get(f"runs/{sft}/export/").json()["status"] == "succeeded")
    post(f"datasets/{train}/split/", json={"dev": 5, "test": 5})
    wait_for(lambda: all(one["checks"] for one in server.api.get("datasets/").json()["results"]))
    fixed = {"edit": TEST[0][1], "spans": [{"start": 0, "end": 2, "severity": "major"}]}
    post("corrections/", json={"run": sft, "test": 0, "number": 1, "system": "tuned", **fixed})
    evaluation = post("evaluations/", json={"run": [sft], "kind": "direct", "segments": 3})["id"]
    rating = f"evaluations/{evaluation}/rate/"
    item = server.api.get(rating).json()
    while item.get("item"):
        scores = [90, 40][: len(item["translations"])]
        item = post(rating, json={"item": item["item"], "scores": scores})
    return sft, sweep["id"], evaluation


def answers(server, sft, sweep, evaluation):
    runs = server.api.get("runs/").json()["results"]
    done = [run for run in runs if run["status"] == "succeeded"]
    compared = [run["id"] for run in done if run["name"] in ("sft", "after sft", "dpo", "score")]
    paths = ["runs/", "datasets/", "severity-maps/", "corrections/", f"sweeps/{sweep}/"]
    paths += [f"evaluations/{evaluation}/findings/", f"runs/{sft}/export/"]
    paths += ["compare/?" + "&".join(f"run={pk}" for pk in compared)]
    paths += [f"runs/{run['id']}/translations/" for run in done]
    paths += [f"runs/{run['id']}/events/?type=step" for run in runs]
    datasets = server.api.get("datasets/").json()["results"]
    paths += [f"datasets/{one['id']}/segments/" for one in datasets]
    return {path: server.api.get(path).raise_for_status().json() for path in paths}


def run_commands(folder):
    folder.mkdir()
    (folder / "train.tsv").write_text(tsv(TRAIN))
    (folder / "test.tsv").write_text(tsv(TEST))
    spec = {"method": "sft", "model": "../home/models/gpt2", "train": "train.tsv", **LONG}
    spec |= {"source_lang": "en", "target_lang": "de-CH", "test": ["test.tsv"]}
    (folder / "spec.json").write_text(json.dumps(spec))
    command = [sys.executable, "-m", "mtcore", "run", "spec.json", "--json", "--out"]
    options = {"cwd": folder, "env": os.environ | {"ERRATA_HOME": str(ROOT / "home")}}
    subprocess.run([*command, "finished"], check=True, stdout=subprocess.DEVNULL, **options)
    with subprocess.Popen([*command, "stopped"], stdout=subprocess.PIPE, **options) as process:
        next(line for line in process.stdout if b'"checkpoint"' in line)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def main(archive):
    home = ROOT / "home"
    ROOT.mkdir()
    write_models(home / "models")
    # A warning would put the path of a library in a run's log.
    with Server(home, home / "models", PYTHONWARNINGS="ignore") as server:
        expected = answers(server, *fill(server))
        server.command("backup", ROOT / "backup")
    (ROOT / "expected.json").write_text(json.dumps(expected))
    run_commands(ROOT / "commands")
    shutil.rmtree(home / "broker", ignore_errors=True)
    for log in home.glob("*.log"):
        log.unlink()
    # Sorted by name, so that copies of a file lie together and compress well.
    with tarfile.open(archive, "w:xz", preset=9, format=tarfile.PAX_FORMAT) as tar:
        for file in sorted(ROOT.rglob("*"), key=lambda path: (path.is_file(), path.name)):
            if not file.is_symlink():
                tar.add(file, file.relative_to(ROOT), recursive=False)


if __name__ == "__main__":
    main(sys.argv[1])
