"""What commit 4a8dd4f stored, in format version 1, opens whole. write_home.py made the archive."""

import json
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from mtcore.cli import main as command
from mtcore.config.launch import Launch
from mtcore.config.pins import Pins
from mtcore.config.upgrades import VERSION, upgrade_launch, upgrade_spec
from mtcore.methods import METHODS, parse_spec
from mtcore.methods.dpo_mbr import DpoMbrSpec
from mtcore.policy.loading import load_policy
from mtcore.reporting.results import SegmentOutputs
from mtcore.runtime.hub import ModelFiles
from tests.support.forms import submitted_fields
from tests.support.server import Server, wait_for
from tests.support.texts import TEST

ARCHIVE = Path(__file__).with_name("version-1.tar.xz")
WRITTEN_IN = "/srv/errata"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Unpacked, with its absolute paths changed to where it now is."""
    root = tmp_path_factory.mktemp("version-1")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(root, filter="data")
    [database] = root.glob("home/*.db")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            "UPDATE jobs_run SET pins = replace(pins, ?, ?)", [WRITTEN_IN, str(root)]
        )
    for file in [*root.glob("home/runs/*/*/launch.json"), *root.glob("commands/*/launch.json")]:
        file.write_text(file.read_text().replace(WRITTEN_IN, str(root)))
    return root


def parse_answer(text):
    """Links to the next page contain the server's port, which differs each time."""
    return json.loads(re.sub(r"http://127\.0\.0\.1:\d+", "", text))


@pytest.fixture(scope="module")
def expected(root):
    return parse_answer((root / "expected.json").read_text())


@pytest.fixture(scope="module")
def runs(expected):
    return {run["name"]: run for run in expected["runs/"]["results"]}


@pytest.fixture(scope="module")
def site(root, tmp_path_factory):
    """The home as it was left. Runs wait until a test adds a worker."""
    with Server(root / "home", root / "home/models", options=["--no-run-workers"]) as server:
        yield server


@pytest.fixture(scope="module")
def browser(site):
    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False) as client:
        client.get(site.link)
        yield client


def read_launch(file):
    stored = upgrade_launch(json.loads(file.read_bytes()))
    return Launch(parse_spec(stored["spec"]), Pins.model_validate(stored["pins"]))


def with_only(template, found):
    """`found` without the keys that have been added since, and with rounding forgiven."""
    if isinstance(template, dict) and isinstance(found, dict):
        return {key: with_only(template[key], found.get(key, "missing")) for key in template}
    if isinstance(template, list) and isinstance(found, list) and len(template) == len(found):
        return list(map(with_only, template, found))
    return pytest.approx(found) if isinstance(found, float) else found


def assert_same_answers(server, expected):
    for path, answer in expected.items():
        assert answer == with_only(answer, parse_answer(server.api.get(path).text)), path


def test_the_api_answers_as_it_did(site, expected, runs):
    assert {run["spec"]["method"] for run in runs.values()} == set(METHODS)
    assert_same_answers(site, expected)


def test_the_backup_restores_into_another_folder(root, expected, runs, tmp_path):
    server = Server(tmp_path, tmp_path, options=["--no-run-workers"])
    server.command("restore", root / "backup")
    with server:
        assert_same_answers(server, expected)
        pk = runs["after sft"]["id"]
        answer = server.api.post(f"runs/{pk}/translate/", json={"source": TEST[0][0]}).json()
    [stored, *_] = expected[f"runs/{pk}/translations/"]["results"]
    for system in ("base", "tuned"):
        text = stored.get("segment", stored)["outputs"][system]["text"]
        assert answer["segment"]["outputs"][system]["text"] == text


def test_every_page_that_can_be_reached_opens(browser, runs):
    waiting, seen = ["/", *(f"/compare/?run={runs['sft']['id']}&run={runs['dpo']['id']}",)], set()
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            response = browser.get(path)
            assert response.status_code == 200, path
            waiting += re.findall(r'href="(/(?!admin|static|api|sign)[^"?#]*/)"', response.text)
    assert {f"/runs/{run['id']}/" for run in runs.values()} < seen
    assert {"datasets", "sweeps", "evaluations", "corrections"} <= {p.split("/")[1] for p in seen}


def submit(browser, site, path, **changes):
    """Sends the run form as it is shown, and gives the spec of the run, which it cancels."""
    response = browser.post("/runs/new/", data=submitted_fields(browser.get(path).text) | changes)
    launched = re.fullmatch(r"/runs/(\d+)/", response.url.path)
    assert launched, re.findall(r'class="(?:errorlist|fault)[^>]*>(.*?)</', response.text)
    return site.api.post(f"runs/{launched[1]}/cancel/").json()["spec"]


def test_every_run_clones_to_the_same_spec(browser, site, runs):
    for run in runs.values():
        clone = submit(browser, site, f"/runs/new/?clone={run['id']}")
        stored = site.run(run["id"])["spec"]
        if run["name"].startswith("score"):  # the form names each system after its dataset
            clone["systems"], stored["systems"] = (
                [*one["systems"].values()] for one in (clone, stored)
            )
            stored["metrics"].sort(key=clone["metrics"].index)  # and lists metrics in its own order
        assert clone == stored, run["name"]


def test_train_further_launches_from_every_model(browser, site, runs):
    for run in runs.values():
        if run["summary"] and run["summary"]["kept_step"]:
            spec = submit(browser, site, f"/runs/new/?after={run['id']}")
            assert spec["model"] == f"run:{run['id']}"


def test_cancelled_runs_go_on_as_the_unbroken_ones_did(site, expected, runs):
    site.add_worker()
    for method in ("ppo", "dpo_mbr", "sft", "cpo"):
        pk, whole = runs[f"cancelled {method}"]["id"], runs[f"unbroken {method}"]["id"]
        done = len(expected[f"runs/{pk}/events/?type=step"]["results"])
        site.api.post(f"runs/{pk}/resume/").raise_for_status()
        wait_for(lambda pk=pk: site.run(pk)["status"] not in ("queued", "running"))
        assert (site.run(pk)["status"], site.run(pk)["error"]) == ("succeeded", "")
        assert f"Resumed from step {done}." in str(site.events(pk, type="note"))
        # Only the next few steps, since another processor's rounding changes later samples.
        # The SFT run is of a Gemma 2, whose attention cap version 1 left out.
        ours, theirs = (
            [event["values"]["grad_norm"] for event in events[done : done + 3]]
            for events in (
                site.events(pk, type="step"),
                expected[f"runs/{whole}/events/?type=step"]["results"],
            )
        )
        assert ours == pytest.approx(theirs, rel=0.02 if method == "sft" else 1e-3), method


TUNED = ["sft", "dpo", "cpo", "reinforce", "grpo", "untied", "mbart-25", "chat", "completion"]


@pytest.mark.parametrize("name", TUNED)
def test_each_tuned_model_translates_as_it_did_and_trains_further(root, runs, launch, name):
    folder = root / "home/runs" / str(runs[name]["id"]) / "attempt-1"
    languages = {side: runs[name]["spec"][side] for side in ("source_lang", "target_lang")}
    options = {"guard": {"enabled": False}, "learning_rate": 1e-3, **languages}
    done = launch("sft", model=str(folder / "model"), **options)
    then, now = (
        [SegmentOutputs.model_validate_json(line).outputs[system].text for line in file.open()]
        for file, system in (
            (folder / "translations-0.jsonl", "tuned"),
            (done.run.folder.translations(0), "base"),
        )
    )
    assert now == then
    assert (done.finished.summary.kept_step, done.finished.summary.export_error) == (2, None)
    assert len(json.loads((done.run.folder.model / "lineage.json").read_text())["runs"]) == 2


def test_an_old_run_and_its_model_still_name_languages_without_their_regions(root, runs):
    folder = root / "home/runs" / str(runs["chat"]["id"]) / "attempt-1"
    old = read_launch(folder / "launch.json").spec
    new = old.model_copy(update={"language_variants": None})
    base = root / "home/models/gemma"
    asked = [
        load_policy(ModelFiles(model), spec).family.render("", spec.direction)
        for model, spec in ((base, old), (folder / "model", new), (base, new))
    ]
    assert ["English to German." in text for text in asked] == [True, True, False]
    assert "English (United Kingdom) to German (Switzerland)." in asked[2]


def test_the_annotator_scores_as_it_did_and_trains_further(root, runs, expected, launch, write):
    model = str(root / "home/runs" / str(runs["annotator"]["id"]) / "attempt-1/model")
    scored = runs["scored by the annotator"]
    system = write("wrong.txt", "\n".join(f"{target[:-1]} рыба." for _, target in TEST))
    options = {"metrics": ["annotator"], "metric_options": {"annotator": {"model": model}}}
    done = launch("score", systems={"Vendor": system}, **options)
    then = next(row["score"] for row in scored["results"] if row["metric"] == "annotator")
    assert done.finished.results[0].score == pytest.approx(then, abs=1e-5)
    ours, theirs = (
        [
            [
                (s.start, s.end)
                for s in SegmentOutputs.model_validate_json(line).outputs["Vendor"].annotation.spans
            ]
            for line in file.open()
        ]
        for file in (
            done.run.folder.translations(0),
            root / f"home/runs/{scored['id']}/attempt-1/translations-0.jsonl",
        )
    )
    assert ours == theirs
    assert any(ours)
    assert launch("annotator", model=model).finished.summary.kept_step


def test_the_command_line_resumes_and_exports_its_old_folders(root, monkeypatch, tmp_path):
    monkeypatch.chdir(root / "commands")
    monkeypatch.setenv("ERRATA_HOME", str(tmp_path))
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    monkeypatch.setattr(command.faulthandler, "register", lambda *_: None)
    # A model folder's revision is a hash of its files' times, which the archive has rounded.
    [pinned] = read_launch(Path("finished/launch.json")).pins.models.values()
    monkeypatch.setattr("mtcore.runtime.hub.pin_model", lambda *_: pinned)

    other = json.loads(Path("spec.json").read_text()) | {"seed": 1}
    Path("other.json").write_text(json.dumps(other))
    assert command.main(["run", "other.json", "--out", shutil.copytree("stopped", "copy")]) == 1
    assert command.main(["run", "spec.json", "--out", "stopped"]) == 0
    resumed, whole = (read_launch(Path(name, "launch.json")) for name in ("stopped", "finished"))
    assert resumed.spec == whole.spec
    weights = (load_file(f"{name}/model/model.safetensors") for name in ("stopped", "finished"))
    assert_close(*weights, atol=5e-3, rtol=0)
    assert command.main(["export", "finished", "--out", str(tmp_path / "fast")]) == 0


def test_an_upgraded_spec_leaves_nothing_to_todays_defaults(runs):
    """If this fails, an option was added, renamed or removed with no step in upgrades.py."""
    for run in runs.values():
        upgraded = upgrade_spec(run["spec"])
        assert parse_spec(upgraded).model_dump(mode="json") == upgraded


def test_a_short_spec_of_version_1_gets_the_defaults_of_version_1(expected, runs):
    """If this fails, a default was changed with no step in upgrades.py."""
    always = ["method", "source_lang", "target_lang", "test", "model", "train", "systems"]
    given = [*always, "max_steps", "learning_rate", "precision", "guard", "reward", "samples"]
    for name in ("sft", "dpo", "cpo", "reinforce", "grpo", "unbroken ppo", "annotator", "score"):
        stored = runs[name]["spec"]
        short = {key: stored[key] for key in [*given, "checkpoint_seconds"] if key in stored}
        short |= {"guard": {"enabled": False}} if "guard" in short else {}
        short |= {"reward": {"metric": "reference_spans"}} if "reward" in short else {}
        assert parse_spec(short | {"version": 1}).model_dump(mode="json") == upgrade_spec(stored)


def test_a_changed_default_neither_changes_an_old_run_nor_strands_its_checkpoint(
    root, runs, monkeypatch
):
    class Later(DpoMbrSpec):
        beta: float = 0.1

    monkeypatch.setitem(METHODS, "dpo_mbr", Later)
    attempt = root / "backup/runs" / str(runs["cancelled dpo_mbr"]["id"]) / "attempt-1"
    stored = {name: json.loads((attempt / f"{name}.json").read_text()) for name in ("spec", "pins")}
    (root / "launch.json").write_text(json.dumps(stored))
    launch = read_launch(root / "launch.json")
    assert (type(launch.spec), launch.spec.beta, launch.spec.version) == (Later, 0.7, VERSION)
    [checkpoint] = attempt.glob("checkpoint-*")
    assert launch.matches_checkpoint(checkpoint)
    assert not Launch(launch.spec.model_copy(update={"beta": 0.1}), launch.pins).matches_checkpoint(
        checkpoint
    )
